"""Files that other libraries wrote themselves, against what went into them; and RLlib's and Dreamer's."""

import base64
import json
import os
import pickle

import gymnasium as gym
import lz4.frame
import numpy as np
import polars as pl
import pytest

from rlkit_data import convert, load_dataset
from rlkit_schemas import Discrete
from tests.conversion.test_rejection import Calls
from tests.converters.layouts.test_round_trips import as_streams, with_spare_row
from tests.converters.layouts.walks import Walk, assert_read, rows, save, walks
from tests.converters.played import converted, refusal

EPISODES = walks(3, [7, 5, 9, 6, 8, 11], discrete=True)
STREAMS, KEPT = as_streams(EPISODES)
LENGTH = len(STREAMS[0]["obs"])


def newest(episodes, count):
    """What a ring of `count` rows holds of a stream of episodes."""
    kept = []
    for walk in reversed(episodes):
        if (start := max(len(walk) - count, 0)) < len(walk):
            kept.append(
                Walk(walk.states[start:], walk.actions[start:], walk.rewards[start:], walk.terminated)
            )
        count = max(count - len(walk), 0)
    return kept


def baselines_buffer(path, size, streams, **options):
    from stable_baselines3.common.buffers import ReplayBuffer
    from stable_baselines3.common.save_util import save_to_pkl

    space, actions = gym.spaces.Box(0, 1000, streams[0]["obs"].shape[1:]), gym.spaces.Discrete(6, seed=0)
    buffer = ReplayBuffer(size * len(streams), space, actions, "cpu", len(streams), **options)
    for row in range(len(streams[0]["obs"])):
        step = {name: np.stack([stream[name][row] for stream in streams]) for name in streams[0]}
        infos = [{"TimeLimit.truncated": truncated} for truncated in step["truncated"]]
        buffer.add(
            step["obs"],
            step["next_obs"],
            step["action"],
            step["reward"],
            step["terminated"] | step["truncated"],
            infos,
        )
    save_to_pkl(path, buffer)
    return path


@pytest.mark.parametrize("trusted", [False, True])
def test_a_buffer_of_stable_baselines(tmp_path, trusted):
    assert_read(baselines_buffer(tmp_path / "a.pkl", 99, STREAMS), KEPT, trust_pickle=trusted)
    assert_read(
        baselines_buffer(tmp_path / "b.pkl", 20, [rows(EPISODES)]), newest(EPISODES, 20), trust_pickle=trusted
    )
    assert converted(tmp_path / "a.pkl", trust_pickle=trusted).schema.action_space == Discrete(6)


@pytest.mark.parametrize(("size", "steps"), [(99, 46), (21, 20), (23, 22), (47, 46)])
def test_a_buffer_of_stable_baselines_that_saves_memory(tmp_path, size, steps):
    episodes = walks(3, [7, 5, 9, 6, 8, 11], discrete=True, terminated=True)
    options = {"optimize_memory_usage": True, "handle_timeout_termination": False}
    last, *earlier = newest(episodes, steps)
    path = baselines_buffer(tmp_path / "a.pkl", size, [rows(episodes)], **options)
    assert_read(path, [last, *(walk.without_final() for walk in earlier)])


@pytest.mark.parametrize("suffix", ["pkl", "hdf5"])
def test_buffers_of_tianshou(tmp_path, suffix):
    data = pytest.importorskip("tianshou.data")

    def saved(buffer, streams):
        names = {"action": "act", "reward": "rew", "next_obs": "obs_next"}
        for row in range(len(streams[0]["obs"])):
            step = {names.get(name, name): np.stack([s[name][row] for s in streams]) for name in streams[0]}
            buffer.add(data.Batch(step), buffer_ids=list(range(len(streams))))
        path = tmp_path / f"{type(buffer).__name__}{len(buffer)}.{suffix}"
        buffer.save_hdf5(str(path)) if suffix == "hdf5" else path.write_bytes(pickle.dumps(buffer))
        return path

    assert_read(saved(data.ReplayBuffer(20), [rows(EPISODES)]), newest(EPISODES, 20))
    assert_read(saved(data.PrioritizedReplayBuffer(99, 0.5, 0.5), [rows(EPISODES)]), EPISODES)
    assert_read(saved(data.VectorReplayBuffer(200, len(STREAMS)), STREAMS), KEPT)
    halves = [walks(seed, [9, 6, 8], discrete=True) for seed in (3, 3)]
    assert_read(saved(data.VectorReplayBuffer(20, 2), list(map(rows, halves))), 2 * newest(halves[0], 10))


@pytest.mark.parametrize("container", ["pkl", "h5"])
def test_an_old_buffer_of_tianshou_has_its_time_outs_in_the_info(tmp_path, container):
    columns = rows(EPISODES)
    meta = {
        "obs": columns["obs"],
        "act": columns["action"],
        "rew": columns["reward"],
        "obs_next": columns["next_obs"],
    }
    meta |= {
        "done": columns["terminated"] | columns["truncated"],
        "info": {"TimeLimit.truncated": columns["truncated"]},
    }
    assert_read(save(tmp_path, container, {"_meta": meta, "_index": 0, "_size": 46}), EPISODES)


def test_a_rollout_of_torchrl(tmp_path):
    envs = pytest.importorskip("torchrl.envs")
    import torch

    rollout = envs.TransformedEnv(envs.PendulumEnv(seed=0), envs.StepCounter(7)).rollout(
        17, break_when_any_done=False
    )
    torch.save(rollout, tmp_path / "rollout.pt")
    dataset = converted(tmp_path / "rollout.pt")
    assert dataset.episodes.select("length", "terminated").rows() == [(7, False), (7, False), (3, False)]
    assert dataset.column("states")["th"].tolist() == rollout["th"].tolist()
    assert dataset.column("rewards").tolist() == rollout["next", "reward"][:, 0].tolist()
    assert [e.final_state["thdot"] for e in dataset] == rollout["next", "thdot"][[6, 13, 16]].tolist()


def test_the_one_hot_actions_of_torchrl_are_choices(tmp_path):
    columns = rows(EPISODES)
    after = {
        "observation": columns["next_obs"],
        "reward": columns["reward"][:, None],
        "done": columns["terminated"][:, None],
    }
    record = {"observation": columns["obs"], "action": np.eye(5, dtype=int)[columns["action"]], "next": after}
    (tmp_path / "f.pkl").write_bytes(pickle.dumps(record))
    assert_read(tmp_path / "f.pkl", EPISODES)


def packed(value):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value))).decode()


def rllib_columns(agents=1):
    columns = rows(EPISODES)
    numbers = np.repeat(np.arange(len(EPISODES)), list(map(len, EPISODES)))
    names = {
        "action": "actions",
        "reward": "rewards",
        "next_obs": "new_obs",
        "terminated": "terminateds",
        "truncated": "truncateds",
    }
    columns = {names.get(name, name): column for name, column in columns.items()}
    steps = np.concatenate([np.arange(len(walk)) for walk in EPISODES])
    return columns | {"eps_id": 900 - numbers // agents, "agent_index": numbers % agents, "t": steps}


def rllib_json(path, columns, pack=(), wrap=lambda batch: {"type": "SampleBatch", **batch}):
    with path.open("w") as file:
        for start in range(0, len(columns["obs"]), 9):  # The last has a single row.
            part = {name: column[start : start + 9] for name, column in columns.items()}
            print(
                json.dumps(wrap({k: packed(v) if k in pack else v.tolist() for k, v in part.items()})),
                file=file,
            )
    return path


@pytest.mark.parametrize("pack", [(), ("obs", "new_obs")])
def test_batches_of_rllib(tmp_path, pack):
    (tmp_path / "in").mkdir()
    rllib_json(tmp_path / "in/output.json", rllib_columns(), pack)
    assert_read(tmp_path / "in", EPISODES)
    of_agents = lambda batch: {"type": "MultiAgentBatch", "count": 9, "policy_batches": {"shared": batch}}  # noqa: E731
    assert_read(rllib_json(tmp_path / "agents.json", rllib_columns(agents=2), pack, of_agents), EPISODES)


def test_batches_keep_their_order_whatever_t_says(tmp_path):
    columns = rllib_columns()
    columns |= {"t": np.full_like(columns["t"], -1), "eps_id": np.zeros_like(columns["t"])}
    path = rllib_json(tmp_path / "f.json", columns, wrap=lambda batch: {"seq_lens": [4, 5], **batch})
    assert_read(path, EPISODES)


def test_packed_cells_of_rllib_in_parquet(tmp_path):
    columns = rllib_columns()
    pl.DataFrame(
        columns | {name: list(map(packed, columns[name])) for name in ("obs", "new_obs")}
    ).write_parquet(tmp_path / "f")
    assert_read(tmp_path / "f", EPISODES)


def test_a_packed_cell_is_refused_like_any_pickle(tmp_path, monkeypatch):
    def refused(cell):
        (tmp_path / "f.json").write_text(
            json.dumps({"type": "SampleBatch", "obs": cell, "actions": [0]}) + "\n"
        )
        return refusal(tmp_path / "f.json")

    message = refused(packed(Calls(os.mkdir, (str(tmp_path / "ran"),))))
    assert "line 1, column 'obs': it names" in message and not (tmp_path / "ran").exists()
    assert "cut off or damaged" in refused(packed(np.ones((1, 99)))[:-24])
    monkeypatch.setattr("rlkit_converters.reading.limits.MAX_PIECE_BYTES", 1 << 20)
    assert "the limit is" in refused(packed(np.zeros((1, 1 << 20))))


def chunks(folder, columns, stream="a", size=10):
    folder.mkdir(exist_ok=True)
    starts = range(0, len(columns["action"]), size)
    paths = []
    for number, start in enumerate(starts):
        part = {name: column[start : start + size] for name, column in columns.items()}
        paths.append(
            folder
            / f"20240101T00000{number}F000000-{stream}{number}-{stream}{number + 1}-{len(part['action'])}.npz"
        )
        np.savez_compressed(paths[-1], **part)
    return paths


def test_the_chunks_of_dreamer_are_joined_by_stream(tmp_path):
    for stream, episodes in (("a", EPISODES[:4]), ("b", EPISODES[4:])):
        columns = with_spare_row(episodes, "last", "first")
        columns |= {"image": columns.pop("obs"), "log/score": columns["reward"]}
        chunks(tmp_path / "replay", columns, stream)
    assert_read(tmp_path / "replay", EPISODES)


def test_a_missing_chunk_cuts_its_episode_and_a_new_one_is_noticed(tmp_path):
    *_, last = chunks(tmp_path / "replay", with_spare_row(EPISODES[:2], "last", "first"))
    saved = last.rename(tmp_path / "later")
    report = convert(tmp_path / "replay", tmp_path / "d")
    assert any("chunk that is not there" in note for note in report.notes)
    assert load_dataset(tmp_path / "d").episodes["length"].to_list() == [7, 1]
    saved.rename(last)
    convert(tmp_path / "replay", tmp_path / "d", replace=True)
    assert load_dataset(tmp_path / "d").episodes["length"].to_list() == [7, 5]
