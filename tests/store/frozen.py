"""What the frozen datasets in tests/fixtures hold. Neither they nor these values may ever change.

`python -m tests.store.frozen FOLDER` writes the fixture of a new format version.
"""

import datetime
import sys
import tempfile
from collections import OrderedDict, deque
from pathlib import Path

import numpy as np

from rlkit_data import DatasetWriter, convert, set_fields
from tests.episodes import dump

EVERY_TYPE = {
    "scalars": [None, True, 1, 2**70, 0.5, 1j, "é", b"b", bytearray(b"y"), np.str_("s"), np.bytes_(b"B")],
    "containers": [(1, "a"), (1, 2, 3), {1}, frozenset({2}), deque([3]), OrderedDict(a=1), {(0, 1): None}],
    "times": [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4)],
    "arrays": [np.float16(1.5), np.array(["ab"]), np.array([None, 1], object), np.zeros((0, 2), "u2")],
}


def episode(number):
    length = 3 + number
    counts = np.arange(length + (number == 0))  # The first has a final state.
    boards = [np.where(np.arange(30).reshape(5, 6) == step, -1, 0) for step in range(length)]
    fields = {
        "states": {
            "grid": (counts[:, None, None] % 2 * np.eye(3) / 6).astype("f4"),
            "t/s": counts.astype("u1"),
        },
        "actions": np.arange(length) % 3,
        "rewards": np.arange(length) / 4,
        "terminations": (np.arange(length) == length - 1) & (number == 1),
        "game_states": [
            {"step": step, "board": boards[step], "at": (step, np.int64(1))} for step in range(length)
        ],
    }
    if number == 1:
        fields |= {"teacher_actions": np.full(length, 2), "action_masks": np.ones((length, 3), bool)}
    return fields


def freeze(path):
    with DatasetWriter(path, message="two episodes") as writer:
        writer.add(episode(0), EVERY_TYPE)
        writer.add(episode(1))
    with tempfile.TemporaryDirectory() as folder:
        dump(Path(folder, "logs/episode_2.pkl"), episode(2))
        Path(folder, "logs/episode_3.pkl").touch()
        convert(Path(folder, "logs"), path)
    set_fields(path, lambda episode: {"rewards": -episode["rewards"]})


if __name__ == "__main__":
    freeze(sys.argv[1])
