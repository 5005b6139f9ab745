"""Random episodes, the containers to save them in, and the comparison with what `convert` makes of them."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace

import h5py
import numpy as np
import polars as pl

from rlkit_data import Episode
from rlkit_data.conversion import Report
from rlkit_data.conversion.inputs import find_inputs
from rlkit_data.conversion.reading import Settings, read_input
from rlkit_data.converter import Doubt, ReadOptions, Rejected, installed_converters


@dataclass(frozen=True)
class Walk:
    """`states` has a row more than `actions`, unless the final state is not known."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool

    def __len__(self):
        return len(self.actions)

    def without_final(self):
        return replace(self, states=self.states[: len(self)])

    def truncated(self):
        return replace(self, terminated=False)

    def unrewarded(self):
        return replace(self, rewards=np.zeros_like(self.rewards))

    def as_lists(self):
        return self.states.tolist(), self.actions.tolist(), self.rewards.tolist(), bool(self.terminated)


def walks(seed, lengths, discrete=False, terminated=None):
    """Each starts somewhere else and moves a little at a time. No action or reward is 0."""
    rng = np.random.default_rng(seed)
    size, starts = rng.integers(3, 7), rng.permutation(len(lengths))

    def walk(number, length):
        states = (
            100 * (1 + starts[number]) + rng.integers(1, 9, (length + 1, size)).cumsum(axis=0) / 8 + 1 / 16
        )
        actions = (
            rng.integers(1, 5, length)
            if discrete
            else rng.integers(1, 99, (length, 2)).astype("f4") / 8 + 1 / 16
        )
        ended = bool(rng.integers(2)) if terminated is None else terminated
        return Walk(states.astype("f4"), actions, rng.integers(1, 99, length).astype("f4") / 4, ended)

    return [walk(number, length) for number, length in enumerate(lengths)]


def rows(episodes):
    """A row for each step, under the plainest names."""

    def column(of):
        return np.concatenate([of(walk) for walk in episodes])

    def last(walk):
        return np.arange(len(walk)) == len(walk) - 1

    return {
        "obs": column(lambda walk: walk.states[:-1]),
        "action": column(lambda walk: walk.actions),
        "reward": column(lambda walk: walk.rewards),
        "next_obs": column(lambda walk: walk.states[1:]),
        "terminated": column(lambda walk: last(walk) & walk.terminated),
        "truncated": column(lambda walk: last(walk) & (not walk.terminated)),
    }


def without(columns, *names):
    return {name: column for name, column in columns.items() if name not in names}


def _mapped(function, value):
    return (
        {k: _mapped(function, v) for k, v in value.items()} if isinstance(value, Mapping) else function(value)
    )


def _hdf5(group, columns):
    for name, value in columns.items():
        if isinstance(value, Mapping):
            _hdf5(group.create_group(name), value)
        else:
            group[name] = value


def save(folder, container, columns):
    """Returns the source to convert."""
    path = folder / f"log.{container}"
    match container:
        case "pkl":
            path.write_bytes(pickle.dumps(columns))
        case "lists.pkl":
            path.write_bytes(pickle.dumps(_mapped(lambda value: np.asarray(value).tolist(), columns)))
        case "pt":
            import torch

            torch.save(_mapped(lambda value: torch.tensor(np.array(value)), columns), path)
        case "npz":
            np.savez_compressed(path, **columns)
        case "h5":
            with h5py.File(path, "w") as file:
                _hdf5(file, columns)
        case "npy":
            path.mkdir()
            for name, value in columns.items():
                np.save(path / f"run_1_{name}.npy", value)
        case "jsonl":
            steps = zip(*(value.tolist() for value in columns.values()), strict=True)
            path.write_text(
                "".join(json.dumps(dict(zip(columns, step, strict=True))) + "\n" for step in steps)
            )
        case "csv":
            wide = {}
            for name, value in columns.items():
                wide |= (
                    {name: value} if value.ndim == 1 else {f"{name}_{n}": c for n, c in enumerate(value.T)}
                )
            pl.DataFrame(
                {k: v.astype(float) if v.dtype.kind == "f" else v for k, v in wide.items()}
            ).write_csv(path)
        case "parquet":
            pl.DataFrame(columns).write_parquet(path, row_group_size=7)
        case "arrow":
            pl.DataFrame(columns).write_ipc(path)
    return path


def read(source, **options):
    """The episodes as `as_lists` gives them, and the texts of the doubts. Nothing may be rejected."""
    report, settings = Report(), Settings(ReadOptions(**options))
    inputs = find_inputs([source], installed_converters(), None, report)
    items = [item for found in inputs for item in read_input(found, settings)]
    assert [*report.rejected, *(item for item in items if isinstance(item, Rejected))] == []
    doubts = {item.text for item in items if isinstance(item, Doubt)}
    return as_lists(walk_of(item) for item in items if isinstance(item, Episode)), list(doubts)


def walk_of(episode):
    assert np.flatnonzero(episode["dones"]).tolist() == [episode.num_steps - 1]
    states = np.array([*episode["states"], *([] if episode.final_state is None else [episode.final_state])])
    return Walk(states, episode["actions"], episode["rewards"], episode["terminations"][-1])


def as_lists(episodes):
    return sorted(walk.as_lists() for walk in episodes)


def assert_read(source, episodes, doubt=None, **options):
    """`doubt` is part of the one doubt that there must be."""
    found, doubts = read(source, **options)
    assert found == as_lists(episodes)
    assert [doubt in text for text in doubts] == [True] if doubt else doubts == []
