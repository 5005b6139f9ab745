"""Discrete actions by number, as masks, scores and Q-values list them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rlkit_schemas import Discrete, MultiDiscrete


class Choices:
    """Numbers the actions from 0 to `count - 1`. Multi-discrete ones are numbered in C order."""

    def __init__(self, space: Discrete | MultiDiscrete) -> None:
        self.start = space.start if isinstance(space, Discrete) else 0
        self.radices = (space.n,) if isinstance(space, Discrete) else space.counts
        self.count = math.prod(self.radices)
        self._is_scalar = isinstance(space, Discrete)

    def indices(self, actions: ArrayLike) -> np.ndarray:
        """[...] from actions [...] or [..., parts]. A hidden action gets a valid index, to be ignored."""
        digits = np.asarray(actions).astype(np.int64) - self.start
        parts = (digits,) if self._is_scalar else tuple(np.moveaxis(digits, -1, 0))
        return np.asarray(np.ravel_multi_index(parts, self.radices, mode="clip"))

    def actions(self, indices: ArrayLike) -> np.ndarray:
        """The inverse of `indices`."""
        parts = np.unravel_index(np.asarray(indices).astype(np.int64), self.radices)
        return (parts[0] if self._is_scalar else np.stack(parts, axis=-1)) + self.start
