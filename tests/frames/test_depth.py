"""Grey PNG of 16 bits is kept as it is encoded, and every value comes back."""

import numpy as np
import pytest

from rlkit_data import FormatError, Frames, convert, load_dataset
from rlkit_data.export import export
from tests.episodes import assert_same, write
from tests.running import cli
from tests.videos import scene, still


def depths(count, seed=0):
    """The low byte differs from the high one."""
    return scene(count, seed=seed)[..., :1].astype(np.uint16) * 251 + seed


def kept(pixels):
    return Frames.from_images(still(one[..., 0], "PNG") for one in pixels)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    def episode(seed):
        states = {"depth": kept(depths(9, seed)), "top": Frames.lossless(scene(9, seed=seed))}
        return {"states": states, "actions": np.ones((8, 2), "f4"), "rewards": np.ones(8, "f4")}

    return write(tmp_path_factory.mktemp("depth") / "data", map(episode, range(3)))


def test_it_is_stored_encoded_with_its_final_state(dataset):
    assert dataset.read(1, lazy=True)["states"]["depth"].codecs == {"png"}
    assert_same(dataset[1]["states"]["depth"], depths(9, 1)[:8])
    assert_same(dataset[1].final_state["depth"], depths(9, 1)[8])


@pytest.mark.parametrize("room", ["1", "1GB"])
def test_loaders_serve_it_at_its_own_size(dataset, cache, monkeypatch, room):
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", room)
    (batch,) = dataset.transitions(24, resize=(32, 32))
    every = np.stack([depths(9, seed) for seed in range(3)])
    assert batch["states"]["top"].shape == (24, 32, 32, 3)
    assert_same(batch["states"]["depth"], every[batch["episode"], batch["step"]])
    assert_same(batch["next_states"]["depth"], every[batch["episode"], batch["step"] + 1])


def test_it_goes_through_lerobot_and_into_a_report(dataset, tmp_path):
    export(dataset, tmp_path / "robot", to="lerobot")
    convert(tmp_path / "robot", tmp_path / "back")
    back = load_dataset(tmp_path / "back")
    assert back.read(2, lazy=True)["states"]["depth"].codecs == {"png"}
    assert_same(back[2]["states"]["depth"], depths(9, 2)[:8])
    cli("verify", back.url)
    cli("report", back.url, "-o", tmp_path / "page.html")
    assert "states/depth" in (tmp_path / "page.html").read_text()


def test_a_smaller_size_invents_no_distance():
    steps = np.resize(np.array([300, 60_000], np.uint16), (1, 32, 32, 1))
    assert set(kept(steps).decode(size=(8, 8)).flat) <= {300, 60_000}


def test_8_and_16_bits_do_not_mix():
    shallow = scene(1)[..., :1]
    with pytest.raises(FormatError, match=r"frame 1 cannot be kept: it is uint8, and those before .* uint16"):
        kept([*depths(1), *shallow])
    with pytest.raises(FormatError, match="of 8 and of 16 bits cannot be joined"):
        Frames.concatenate([kept(depths(1)), kept(shallow)])
