"""Features are computed in blocks that carry their own names, so the two cannot drift apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

VIEWS = ("own", "foe")
POSITIONS = ("1", "2", "3", "4", "5", "6")
SLOT_LETTERS = ("a", "b")
MOVES = ("move.1", "move.2", "move.3", "move.4")


@dataclass(frozen=True)
class Block:
    """The same columns for each of several things, such as the twelve Pokemon.

    Attributes:
        axes: the labels along each axis between time and the columns. They open a feature's name.
        columns: one name with an array [T, *axes], or several names with an array [T, *axes, names].
        valid: [T, *axes] bool. Where it is false, every column is -1.
    """

    axes: Sequence[Sequence[str]]
    columns: Mapping[Any, np.ndarray]
    valid: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        columns = [name for key in self.columns for name in ((key,) if isinstance(key, str) else key)]
        return [".".join(labels) for labels in product(*self.axes, columns)]

    def write(self, rows: np.ndarray) -> int:
        """Fill the first columns of `rows` [T, features], and say how many."""
        shape = [len(labels) for labels in self.axes]
        width = sum(1 if isinstance(key, str) else len(key) for key in self.columns)
        values, at = rows[:, : prod(shape) * width].reshape(len(rows), *shape, width), 0
        for key, array in self.columns.items():
            values[..., at if isinstance(key, str) else slice(at, at + len(key))] = array
            at += 1 if isinstance(key, str) else len(key)
        if self.valid is not None:
            values[~self.valid] = -1
        return prod(shape) * width
