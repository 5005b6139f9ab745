"""Streaming mean and standard deviation, for normalising."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Moments:
    """Of each feature over all rows seen. Parts merge by Chan's formula, which large means do not upset."""

    count: int
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[ArrayLike]) -> "Moments":
        """From any number of [rows, ...] arrays, holding one at a time."""
        total = None
        for part in map(np.asarray, parts):
            if len(part):
                moments = cls(len(part), part.mean(axis=0, dtype=float), part.var(axis=0, dtype=float))
                total = moments if total is None else total + moments
        if total is None:
            raise ValueError("There are no rows to average. Pass at least one.")
        return total

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share, shift = other.count / count, other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * shift**2
        return Moments(count, self.mean + share * shift, variance)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.variance)

    def normalise(self, rows: ArrayLike, epsilon: float = 1e-8) -> np.ndarray:
        """(rows - mean) / std as float32. A feature with a std under `epsilon` is only centred."""
        return ((rows - self.mean) / np.where(self.std < epsilon, 1, self.std)).astype(np.float32)
