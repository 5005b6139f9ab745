"""What a picture needs of the rows that were watched, in bounded memory however many they are."""

from typing import NamedTuple

import numpy as np

_MOST_POINTS = 4000


class Points(NamedTuple):
    """P stretches of rows, each of one row if they are few.

    Attributes:
        rows, times: [P], of each stretch's first.
        lowest, highest: [P, d], of its standardised values.
        levels: [P, d], where their drift was expected to be.
    """

    rows: np.ndarray
    times: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    levels: np.ndarray


class Trace:
    def __init__(self, width: int) -> None:
        self._parts = [Points(np.zeros(0, int), np.zeros(0, object), *np.zeros((3, 0, width), np.float32))]
        self._count, self._stride = 0, 1

    def add(self, first: int, times: np.ndarray | None, standard: np.ndarray, levels: np.ndarray) -> None:
        rows, values = first + np.arange(len(standard)), standard.astype(np.float32)
        stamps = np.full(len(rows), None) if times is None else times.astype(object)
        self._parts.append(Points(rows, stamps, values, values, levels.astype(np.float32)))
        self._count += len(rows)
        if self._count > 2 * _MOST_POINTS:
            self._parts = [self.points()]
            self._count = len(self._parts[0].rows)

    def points(self) -> Points:
        rows, times, lowest, highest, levels = map(np.concatenate, zip(*self._parts, strict=True))
        if not len(rows):
            return self._parts[0]
        while rows[-1] - rows[0] >= _MOST_POINTS * self._stride:
            self._stride *= 2
        starts = np.unique((rows - rows[0]) // self._stride, return_index=True)[1]
        extremes = np.fmin.reduceat(lowest, starts), np.fmax.reduceat(highest, starts)
        return Points(rows[starts], times[starts], *extremes, levels[starts])
