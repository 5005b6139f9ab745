import numpy as np
import pytest
import torch

from rlkit_schemas import Schema
from rlkit_trainers import evaluate, fit, load_policy
from rlkit_trainers.algorithms.bc import BC, BCConfig
from rlkit_trainers.errors import UnsuitableError
from rlkit_trainers.networks.states import StateLayout
from tests.trainers.logs import dot_grids, write
from tests.trainers.test_cli import command


def camera_episode(rng, length=50):
    """The action takes one bit from where a dot is, and one from a vector."""
    places, joints = rng.integers(6, size=(length, 2, 2)), 500 + rng.normal(size=(length, 3))
    image = (np.moveaxis(dot_grids(places, 6), 1, -1) * [255, 9]).astype(np.uint8)
    actions = (places[:, 1, 0] > 2) + 2 * (joints[:, 0] > 500)
    return {"states": {"image": image, "arm": {"joints": joints}}, "actions": actions}


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    rng = np.random.default_rng(0)
    return write(tmp_path_factory.mktemp("cameras") / "data", [camera_episode(rng) for _ in range(10)])


@pytest.mark.parametrize(
    ("name", "settings", "network"),
    [
        ("bc", {"hidden": 32}, "an MLP for states/arm/joints, convolutions for states/image"),
        ("deep-supervision", {"width": 16, "n_sup": 1}, "tokens of the vector and tokens of patches"),
    ],
)
def test_each_entry_of_a_dict_gets_its_encoder(name, settings, network, cameras, tmp_path, rng):
    run = fit(name, cameras, tmp_path, updates=120, batch_size=32, learning_rate=0.01, **settings)
    assert run.description["network"] == network
    new = camera_episode(rng)
    assert (load_policy(run).act(new["states"]) == new["actions"]).mean() > 0.8


def test_an_image_in_a_dict_is_scaled_as_a_grid_is(cameras, rng):
    layout = StateLayout(Schema(cameras.schema.fields, None, hints={"entry_encoders": True, "history": 1}))
    states = camera_episode(rng)["states"]
    packed = layout.pack({"image": torch.tensor(states["image"]), "arm": {"joints": torch.ones(50, 3)}})
    layout.measure([packed])
    image = layout.entries["states/image"].normalise(packed)
    np.testing.assert_array_equal(image[:, :2], np.moveaxis(states["image"] > 0, -1, 1))
    assert image.shape == (50, 4, 6, 6)


def test_a_run_that_flattened_its_dict_still_does(cameras, tmp_path):
    run = fit("bc", cameras, tmp_path / "run", updates=1, hidden=4)
    flat = BC(BCConfig(hidden=4), cameras.schema)
    assert flat.state_dict()["network.0.layers.0.weight"].shape == (4, 6 * 6 * 2 + 3)
    run.write_description(run.description | {"schema": cameras.schema.to_json()})
    run.write_tensors("weights.safetensors", flat.state_dict())
    assert load_policy(run.path).act(cameras[0]["states"]).shape == (50,)
    assert (
        fit("bc", cameras, tmp_path / "more", init=run.path, updates=1, hidden=4).description["network"]
        == "an MLP"
    )


def test_an_unseen_id_is_named_and_taken_for_no_other(tmp_path, caplog):
    states = np.arange(3, 8)
    run = fit(
        "bc",
        write(tmp_path / "data", [{"states": states, "actions": states % 2}]),
        tmp_path / "run",
        epochs=2,
    )
    policy = load_policy(run)
    seen = policy.probabilities(states)
    assert "guess" not in caplog.text
    unseen = policy.probabilities(np.array([999, 2]))
    assert "knows the states 3 to 7, and not 2, 999" in caplog.text
    assert not (unseen[:, None] == seen).all(axis=2).any()
    evaluate(run, dataset=write(tmp_path / "other", [{"states": [3, 55], "actions": [0, 1]}]))
    assert "and not 55" in caplog.text


@pytest.mark.parametrize(
    ("flags", "network"), [((), "path features"), (("--no-path-features",), "convolutions")]
)
def test_the_network_is_named_and_can_be_chosen(flags, network, games, tmp_path):
    assert network in command("train", "bc", games, "-o", tmp_path, "--updates", 1, "--hidden", 4, *flags)


@pytest.mark.filterwarnings("ignore")
def test_a_trace_that_would_repeat_its_example_is_refused(game_run):
    with pytest.raises(UnsuitableError, match="export-policy"):
        torch.jit.trace(game_run.load().network, torch.zeros(2, 9, 17, 17))
