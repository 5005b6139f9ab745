"""Small episodes for tests, and a strict comparison of nested values."""

import pickle
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rlkit_data import DatasetWriter, load_dataset


def make_episode(seed=0, length=5, terminated=True, shape=(3,), **extra):
    rng = np.random.default_rng(seed)
    last = np.arange(length) == length - 1
    return {
        "states": rng.normal(size=(length, *shape)).astype(np.float32),
        "actions": rng.integers(4, size=length),
        "rewards": rng.normal(size=length),
        "terminations": last & terminated,
        **extra,
    }


def teacher_episode(seed=0, length=6, channels=9):
    """In the layout of a Bomberman teacher's files, with the agent waiting in a corner."""
    rng = np.random.default_rng(seed)
    states = np.zeros((length, channels, 17, 17), np.float32)
    states[:, 1] = rng.random((17, 17)) < 0.5
    states[:, 4] = rng.choice([0, 0, 0, 0.25, 0.75], (length, 17, 17))
    states[:, 6, 1, 1] = 1
    position = np.int64(1), np.int64(1)
    game_states = [
        {
            "step": step,
            "field": states[step, 1].astype(np.int64),
            "self": ("teacher_0", 0, True, position),
            "others": [("other", step, False, position)] * (step % 3),
            "bombs": [(position, 3)] * (step % 2),
            "coins": [],
            "user_input": None if step == 0 else "WAIT",
            "explosion_map": np.zeros((17, 17)),
        }
        for step in range(length)
    ]
    return {
        "states": states,
        "teacher_actions": rng.integers(4, 6, length),
        "rewards": rng.normal(size=length),
        "dones": np.arange(length) == length - 1,
        "game_states": game_states,
    }


def write(path, episodes, **options):
    with DatasetWriter(path, **options) as writer:
        for episode in episodes:
            writer.add(episode)
    return load_dataset(path, storage_options=options.get("storage_options"))


def write_in_a_race(path, writers, **options):
    """Each adds an episode with its number as the seed, and all commit at the same moment."""
    barrier = threading.Barrier(writers)

    def append(seed):
        with DatasetWriter(path, **options) as writer:
            writer.add(make_episode(seed), {"seed": seed})
            barrier.wait(60)

    with ThreadPoolExecutor(writers) as executor:
        list(executor.map(append, range(writers)))


def dump(path, content, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def write_pickles(folder, count, make=make_episode, first=0, **options):
    for number in range(first, first + count):
        dump(folder / f"episode_{number:06d}.pt", make(number, **options))
    return folder


def flip_byte(path, position=0.5):
    data = bytearray(path.read_bytes())
    data[int(position * (len(data) - 1))] ^= 1
    path.write_bytes(data)


def assert_same(actual, expected):
    """Equal to the bit, and of the same types all the way down."""
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, Mapping):
        assert_same(list(actual), list(expected))
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list | tuple | deque):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype == object:
            assert_same(list(actual.flat), list(expected.flat))
        else:
            assert actual.tobytes() == expected.tobytes(), (actual, expected)
    elif isinstance(expected, float | complex):
        assert repr(actual) == repr(expected)
    else:
        assert actual == expected


def assert_same_episodes(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(dict(sorted(ours.items())), dict(sorted(theirs.items())))
        assert_same(ours.final_state, theirs.final_state)
        assert_same(ours.metadata, theirs.metadata)
        assert ours.episode_id == theirs.episode_id
