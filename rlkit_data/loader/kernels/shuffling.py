"""Compiled passes that list an epoch's items and shuffle them."""

from typing import Any

import numba
import numpy as np

from rlkit_data.loader.kernels.intrinsics import address_of, prefetch
from rlkit_data.system.compiling import compiled
from rlkit_data.system.seeding import splitmix

_DRAWS = 1024  # that a shuffle makes at once, so that they vectorise and their reads can start early


@compiled(nogil=True)
def runs(firsts: np.ndarray, counts: np.ndarray, stride: int) -> np.ndarray:
    """firsts[i], firsts[i] + stride, ... for counts[i] values, for each i in turn."""
    values, at = np.empty(counts.sum(), np.int64), 0
    for i in range(len(firsts)):
        for j in range(counts[i]):
            values[at + j] = firsts[i] + j * stride
        at += counts[i]
    return values


_splitmix: Any = numba.njit(splitmix)


@compiled(nogil=True)
def shuffle(values: np.ndarray, key: np.uint64) -> None:
    """Fisher-Yates. NumPy's holds the GIL, is slower, and may change between its versions."""
    partners = np.empty(_DRAWS, np.int64)
    for top in range(len(values) - 1, 0, -_DRAWS):
        count = min(_DRAWS, top)
        for k in range(count):
            i = top - k
            partners[k] = np.int64(_splitmix(key, np.uint64(i)) >> np.uint64(11)) * 2.0**-53 * (i + 1)
        for k in range(count):
            prefetch(address_of(values) + 8 * partners[min(k + 32, count - 1)])
            here, there = np.uint64(top - k), np.uint64(partners[k])
            values[here], values[there] = values[there], values[here]
