"""Datasets that between them hold everything the format can."""

import collections
import datetime

import numpy as np

from rlkit_data import build_episode
from rlkit_schemas import Box, Discrete, FieldSpec, Schema
from tests.episodes import make_episode, teacher_episode, write

ODD_VALUES = [
    {"$tuple": (1, "é\udce9"), 3: float("nan"), (1, 2): 2**80},
    [np.float32(0.1), np.uint64(2**64 - 1), np.bool_(True), np.array(2.5), np.zeros((0, 3), "i2"), -0.0],
    {"set": {1, 2}, "bytes": b"\xff", "date": datetime.date(2024, 1, 2), "infinite": np.array([np.inf])},
    collections.OrderedDict(deque=collections.deque([1j]), words=np.array(["a", "bc"])),
    None,
]


def teacher(path):
    return write(path, [teacher_episode(seed, length=3 + seed) for seed in range(3)])


def continuous(path):
    """With final states, and an episode that has both end flags."""
    episodes = []
    for seed in range(4):
        episode = make_episode(seed, length=5, terminated=seed % 2 == 0)
        rng = np.random.default_rng(seed)
        episode["states"] = rng.normal(size=(6, 3)).astype(np.float32)
        episode["actions"] = rng.uniform(-1, 1, (5, 2)).astype(np.float32)
        episode["truncations"] = np.arange(5) == (4 if seed else -1)
        episodes.append(build_episode(episode, {"seed": seed}))
    return write(path, episodes, schema=Schema({}, Box((-1, -2), (1, 2))))


def awkward(path):
    """Dict states, unknown actions, and fields and final states that only some episodes have."""
    episodes = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows, known = 5 + seed % 2, np.array([1, 1, seed != 1, 1, seed != 2], bool)
        fields = {
            "states": {
                "grid": rng.integers(255, size=(rows, 2, 3), dtype=np.uint8),
                "arm": {"m/s": rng.normal(size=rows).astype(np.float16), "*": rng.random((rows, 1)) < 0.5},
            },
            "actions": np.where(known, rng.integers(3, size=5), -1).astype(np.int8),
            "teacher_actions": rng.integers(3, size=5, dtype=np.int8),
            "action_known": known,
            "rewards": rng.normal(size=5).astype(np.float32),
            "terminations": (np.arange(5) == 4) & (seed < 3),
            "game_states": ODD_VALUES,
            "words": np.array(["up", "down", "=1+1", "", "é"]),
            "source_step": tuple({"n": [n] * n} for n in range(5)),
            "episode_id": np.full(5, 2**63 + seed, np.uint64),
            "phase": (rng.normal(size=(5, 2)) * 1j).astype(np.complex64),
        }
        if seed % 2:
            fields |= {"action_masks": np.ones((5, 6), bool), "value": np.full((5, 1, 2), np.nan)}
            fields |= {"infos": {"lives": np.arange(5), "said": list("abcde")}}
        episodes.append(build_episode(fields, {"seed": seed, "odd": ODD_VALUES, 7: "a key that is no text"}))
    declared = {"states/grid": FieldSpec("uint8", (2, 3), feature_names=("x", "y"))}
    declared |= {"states/arm/m%2Fs": FieldSpec("float16"), "states/arm/*": FieldSpec("bool", (1,))}
    return write(path, episodes, schema=Schema(declared, Discrete(6, names="abcdef"), "odd", {"hint": [1]}))


SAMPLES = [teacher, continuous, awkward]
