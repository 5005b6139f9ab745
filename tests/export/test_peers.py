"""Minari, d3rlpy and D4RL exports, opened by the peers and converted back."""

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from rlkit_data import convert, load_dataset
from rlkit_data.export import export
from rlkit_schemas import Discrete, Schema
from tests.episodes import assert_same, make_episode, write
from tests.export.samples import SAMPLES, awkward, continuous, teacher
from tests.running import cli


def test_minari_loads_it_by_name(tmp_path, monkeypatch):
    import minari

    dataset = continuous(tmp_path / "d")
    losses = export(dataset, tmp_path / "minari/walk-v0", to="minari")
    assert losses == ["left out episode ids, metadata other than the seed"]
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    loaded = minari.load_dataset("walk-v0")
    assert list(minari.list_local_datasets()) == [loaded.spec.dataset_id] == ["walk-v0"]
    assert (loaded.total_episodes, loaded.total_steps) == (4, 20)
    assert loaded.action_space == spaces.Box(np.float32([-1, -2]), np.float32([1, 2]))
    for theirs, ours in zip(loaded.iterate_episodes(), dataset, strict=True):
        assert_same(theirs.observations, np.vstack([ours["states"], ours.final_state]))
        for name in ("actions", "rewards", "terminations", "truncations"):
            assert_same(getattr(theirs, name), ours[name])
    assert [entry["seed"] for entry in loaded.storage.get_episode_metadata(range(4))] == [0, 1, 2, 3]


def test_minari_gets_dicts_masks_and_only_known_actions(tmp_path):
    import minari

    dataset = awkward(tmp_path / "d")
    messages = cli("export", tmp_path / "d", "--to", "minari", "-o", tmp_path / "odd one").stderr
    assert "game_states" in messages and "2 steps whose action is unknown" in messages
    assert "repeated the last state in 1 episode " in messages
    episodes = list((loaded := minari.MinariDataset(tmp_path / "odd one/data")).iterate_episodes())
    assert [len(episode) for episode in episodes] == [5, 2, 2, 4, 5] and loaded.action_space.n == 6
    assert [bool(episode.terminations[-1]) for episode in episodes] == [True, False, True, False, False]
    assert_same(episodes[1].observations["grid"], dataset[1]["states"]["grid"][:3])
    assert all(e.actions.min() >= 0 and e.infos["action_mask"].shape == (len(e) + 1, 6) for e in episodes)


@pytest.mark.parametrize("make", SAMPLES)
def test_d3rlpy_loads_and_samples_it(tmp_path, make):
    from d3rlpy.dataset import InfiniteBuffer, ReplayBuffer

    dataset = make(tmp_path / "d")
    losses = "\n".join(export(dataset, tmp_path / "out.h5", to="d3rlpy"))
    with (tmp_path / "out.h5").open("rb") as file:
        buffer = ReplayBuffer.load(file, InfiniteBuffer())
    theirs, ours = buffer.episodes[0], dataset[0]
    if make is awkward:
        assert_same(theirs.observations[0], ours["states"]["grid"])
        assert min(episode.actions.min() for episode in buffer.episodes) == 0
    else:
        assert_same(theirs.observations, ours["states"])
        assert [episode.terminated for episode in buffer.episodes] == dataset.episodes["terminated"].to_list()
    assert_same([theirs.actions.ravel(), theirs.rewards[:, 0]], [ours["actions"].ravel(), ours["rewards"]])
    assert buffer.sample_transition_batch(4).rewards.shape == (4, 1)
    assert ("action_size=6" in losses, "final states" in losses) == (
        make is not continuous,
        make is not teacher,
    )


def test_d3rlpy_numbers_actions_from_zero(tmp_path):
    episode = make_episode(length=3, actions=[-1, 0, 1])
    dataset = write(tmp_path / "d", [episode], schema=Schema({}, Discrete(3, start=-1)))
    assert "its action 0 is action -1 here" in export(dataset, tmp_path / "out", to="d3rlpy")[-1]
    with h5py.File(tmp_path / "out") as file:
        assert file["actions_0"][()].tolist() == [[0], [1], [2]]


def test_d4rl_has_flat_arrays_that_d3rlpy_splits_the_same_way(tmp_path, monkeypatch):
    from d3rlpy.dataset import MDPDataset

    monkeypatch.setattr("rlkit_data.export.d4rl._BLOCK_BYTES", 400)
    dataset = continuous(tmp_path / "d")
    export(dataset, tmp_path / "out.hdf5", to="d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        arrays = {name: file[name][()] for name in file}
    assert_same(arrays["observations"], dataset.column("states"))
    assert_same(arrays["next_observations"][4::5], np.stack([episode.final_state for episode in dataset]))
    buffer = MDPDataset(
        *(arrays[key] for key in ("observations", "actions", "rewards", "terminals", "timeouts"))
    )
    assert [(episode.size(), episode.terminated) for episode in buffer.episodes] == [(5, 1), (5, 0)] * 2


@pytest.mark.parametrize("to", ["minari", "d3rlpy", "d4rl"])
@pytest.mark.parametrize("make", SAMPLES)
def test_what_a_peer_holds_converts_back_and_nothing_is_invented(tmp_path, make, to):
    dataset = make(tmp_path / "d")
    dataset = dataset[[0, 3]] if make is awkward else dataset
    export(dataset, tmp_path / "out", to=to)
    convert(tmp_path / "out", tmp_path / "back", strict=True)
    back = load_dataset(tmp_path / "back")
    assert str(back.schema.action_space) == str(dataset.schema.action_space)
    finals = dataset.episodes["has_final_state"] & (to != "d3rlpy")
    assert back.episodes["has_final_state"].equals(finals)
    assert back.episodes["terminated"].equals(dataset.episodes["terminated"])
    for name in ("actions", "rewards", *(["states"] if make is not awkward else [])):
        assert_same(back.column(name), dataset.column(name))
    if make is awkward and to != "d3rlpy":
        assert_same(back[1]["action_masks"], dataset[1]["action_masks"])
        assert_same(back.column("teacher_actions"), dataset.column("teacher_actions"))
