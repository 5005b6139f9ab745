"""Datasets that Minari itself writes, in each of its storages."""

import json
import shutil

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rlkit_schemas import Box, Discrete, MultiDiscrete
from tests.converters.played import PLAYED, assert_played, converted, refusal
from tests.episodes import assert_same

VECTORS, IMAGES = spaces.Box(-np.inf, np.inf, (12,)), spaces.Box(0, 255, (32, 40, 3), np.uint8)
storages = pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])


def write(folder, storage, states=VECTORS, actions=None, copies=1, change=lambda played: {}, **options):
    folder.mkdir()
    actions = spaces.Discrete(7) if actions is None else actions
    stored = MinariStorage.new(folder / "data", states, actions, data_format=storage, **options)
    for number, played in enumerate(PLAYED * copies):
        fields = {key: value for key, value in played.items() if key != "all_states"}
        fields |= {"observations": played["all_states"], "infos": {}, "seed": 100 + number}
        stored.update_episodes([EpisodeBuffer(id=number, **(fields | change(played)))])
    return stored


@storages
def test_episodes_come_in_order_with_the_declared_action_space(tmp_path, storage):
    write(tmp_path / "m-v0", storage, copies=4)
    dataset = converted(tmp_path / "m-v0")
    assert_played(dataset[9:])
    assert dataset.episodes["seed"].to_list() == list(range(100, 112))
    assert dataset.schema.action_space == Discrete(7) and dataset[0].metadata["source"] == "m-v0"
    assert len(converted(tmp_path / "m-v0/data")) == 12


@storages
def test_nested_observations_infos_and_masks(tmp_path, storage):
    def change(played):
        states, rows = played["all_states"], len(played["all_states"])
        observations = {
            "board": states.reshape(-1, 3, 4),
            "pair": (np.arange(rows), states),
            "task": ["go"] * rows,
        }
        infos = {"action_mask": np.ones((rows, 7), np.int8), "deep": {"grid": states.reshape(-1, 2, 6)}}
        return {"observations": observations, "infos": infos | {"lives": np.arange(rows)}}

    pair = spaces.Tuple([spaces.Discrete(9), VECTORS])
    space = spaces.Dict(board=spaces.Box(-np.inf, np.inf, (3, 4)), pair=pair, task=spaces.Text(5))
    write(tmp_path / "m", storage, space, change=change)
    episode, states = converted(tmp_path / "m")[1], PLAYED[1]["all_states"]
    expected = {"board": states[:3].reshape(3, 3, 4), "pair": {"0": np.arange(3), "1": states[:3]}}
    assert_same(episode["states"], expected)
    assert_same(episode.final_state["pair"]["1"], states[3])
    assert_same(episode["infos"]["deep"]["grid"], states[:3].reshape(3, 2, 6))
    assert_same(episode["action_masks"], np.ones((3, 7), bool))
    assert episode["infos"]["lives"].tolist() == [0, 1, 2] and episode.metadata["final_infos"]["lives"] == 3
    assert episode["text"] == {"task": ["go"] * 3}


@storages
@pytest.mark.parametrize("jpeg", [True, False])
def test_frames_are_those_that_minari_decodes(tmp_path, storage, jpeg):
    def change(played):
        rng = np.random.default_rng(len(played["actions"]))
        return {
            "observations": rng.integers(255, size=(len(played["all_states"]), 32, 40, 3), dtype=np.uint8)
        }

    if not jpeg:
        pytest.importorskip("minari", "0.6")  # Earlier ones, which NumPy 1 gets, always write JPEG.
    options = {} if jpeg else {"jpeg_encoding": False}
    (theirs,) = write(tmp_path / "m", storage, IMAGES, change=change, **options).get_episodes([2])
    ours = converted(tmp_path / "m")[2]
    assert_same([ours["states"], ours.final_state], [theirs["observations"][:-1], theirs["observations"][-1]])


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
@pytest.mark.parametrize(
    ("space", "make", "expected"),
    [
        (spaces.Discrete(4, start=-1), lambda a: a - 1, Discrete(4, -1)),
        (spaces.Box(-3, 3, (1,)), lambda a: a[:, None].astype("f4"), Box((-3,), (3,))),
        (spaces.MultiDiscrete([3, 9]), lambda a: np.stack([a, a], 1), MultiDiscrete((3, 9))),
        (spaces.MultiBinary(2), lambda a: np.stack([a > 0, a > 1], 1).astype("i1"), MultiDiscrete((2, 2))),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(5)]), lambda a: (a, a), MultiDiscrete((3, 5))),
        (
            spaces.Dict(gear=spaces.Discrete(3), turn=spaces.Box(-1, 1, (1,))),
            lambda a: {"turn": a[:, None].astype("f4") / 2, "gear": a},
            Box((0, -1), (2, 1)),
        ),
    ],
)
def test_action_spaces_survive(tmp_path, storage, space, make, expected):
    write(tmp_path / "m", storage, actions=space, change=lambda played: {"actions": make(played["actions"])})
    dataset = converted(tmp_path / "m")
    assert dataset.schema.action_space == expected
    first = dataset[0]["actions"].reshape(4, -1)[:, 0]
    offset = getattr(expected, "start", 0)
    assert (first > offset).tolist() == (PLAYED[0]["actions"] > 0).tolist()


@storages
def test_episodes_with_as_many_observations_and_infos_as_actions(tmp_path, storage):
    def change(played):
        return {"observations": played["all_states"][:-1], "infos": {"cost": played["rewards"]}}

    write(tmp_path / "m", storage, change=change)
    assert "2, and the last was taken to be missing" in refusal(tmp_path / "m", "--strict")
    dataset = converted(tmp_path / "m", layout="steps")
    assert_played(dataset, finals=False)
    assert_same(dataset[2]["infos"]["cost"], PLAYED[2]["rewards"])


@storages
def test_an_episode_that_lacks_its_first_observation(tmp_path, storage):
    write(tmp_path / "m", storage, change=lambda played: {"observations": played["all_states"][1:]})
    for episode, played in zip(converted(tmp_path / "m", layout="leading"), PLAYED, strict=True):
        assert_same(
            [episode["states"], episode.final_state], [played["all_states"][1:-1], played["all_states"][-1]]
        )
        assert_same(episode["actions"], played["actions"][1:])


def test_a_folder_of_datasets_and_a_bare_file_are_found(tmp_path):
    (tmp_path / "all").mkdir()
    write(tmp_path / "all/a-v0", "hdf5"), write(tmp_path / "all/b-v0", "arrow")
    assert converted(tmp_path / "all").episodes["source"].to_list() == ["a-v0"] * 3 + ["b-v0"] * 3
    shutil.copy(tmp_path / "all/a-v0/data/main_data.hdf5", tmp_path / "bare")
    assert_played(converted(tmp_path / "bare"))


def test_missing_and_damaged_episodes_are_named_and_the_rest_land(tmp_path):
    write(tmp_path / "m", "arrow")
    shutil.rmtree(tmp_path / "m/data/2")
    part = tmp_path / "m/data/1/part-0.arrow"
    part.write_bytes(part.read_bytes()[:900])
    messages = refusal(tmp_path / "m", status=3)
    assert "m#1: its Arrow data is cut off" in messages and "claims 3 episodes, but holds 2" in messages


def test_absurd_claims_are_refused(tmp_path):
    write(tmp_path / "m", "hdf5")
    with h5py.File(tmp_path / "m/data/main_data.hdf5", "a") as file:
        file["episode_1/infos"].create_dataset("x", (10**13,), "f4", chunks=(8,))
    assert "m#episode_1: 'episode_1/infos/x' [10000000000000] claims 40 TB" in refusal(
        tmp_path / "m", status=3
    )
    described = json.loads((tmp_path / "m/data/metadata.json").read_text())
    described["action_space"] = json.dumps({"type": "MultiBinary", "n": 10**12})
    (tmp_path / "m/data/metadata.json").write_text(json.dumps(described))
    assert "absurd" in refusal(tmp_path / "m")
