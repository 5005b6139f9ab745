"""An environment's discrete actions by number, as masks and scores list them. Nothing here needs torch."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlkit_trainers.errors import UnsuitableError


class Choices:
    """Numbers the actions from 0 to `count - 1`. Multi-discrete ones are numbered in C order."""

    def __init__(self, space: Space) -> None:
        if isinstance(space, spaces.Discrete):
            self._start, self._radices = int(space.start), [int(space.n)]
        elif isinstance(space, spaces.MultiDiscrete):
            self._start, self._radices = 0, space.nvec.tolist()
        elif isinstance(space, spaces.MultiBinary):
            self._start, self._radices = 0, [2] * math.prod(space.shape)
        else:
            raise UnsuitableError(f"The actions are {space}, but masks and scores need discrete ones.")
        self._shape: Any = space.shape
        self.count = math.prod(self._radices)

    def action(self, index: int) -> Any:
        return np.reshape(np.unravel_index(index, self._radices), self._shape)[()] + self._start

    def indices(self, actions: Any) -> np.ndarray:
        """[B] from actions [B, ...]."""
        digits = np.reshape(actions, (-1, len(self._radices))) - self._start
        return np.asarray(np.ravel_multi_index(tuple(digits.T), self._radices))
