"""Episodes that a few numbers describe, so that a list of tuples can stand for a dataset."""

from typing import NamedTuple

import numpy as np

from rlkit_data import DatasetWriter, load_dataset
from rlkit_data.errors import DatasetNotFoundError


class Row(NamedTuple):
    number: int
    reward: float = 0.0
    action: int = 0
    advice: int = 0
    truncated: bool = False

    def fields(self):
        return {
            "states": np.full((3, 2), self.number, np.float32),
            "actions": np.full(2, self.action),
            "teacher_actions": np.full(2, self.advice),
            "rewards": np.full(2, self.reward),
            "terminations": np.array([False, not self.truncated]),
        }

    @classmethod
    def of(cls, episode):
        names = ("rewards", "actions", "teacher_actions", "truncations")
        row = cls(int(episode.final_state[0]), *(episode[name][-1].item() for name in names))
        assert episode["states"].tolist() == [[row.number] * 2] * 2
        return row


def rows(*numbers):
    return list(map(Row, numbers))


def append(url, new):
    with DatasetWriter(url) as writer:
        for row in new:
            writer.add(row.fields())
    return writer.revision


def save(path, row):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **row.fields())


def contents(url):
    try:
        return list(map(Row.of, load_dataset(url)))
    except DatasetNotFoundError as error:
        assert "has no revisions" in str(error)
        return []
