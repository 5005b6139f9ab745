"""Compiled passes over the steps that `n_step` sums, which read them in place and so take no memory.

Window i is `spans[i]` rows of block `blocks[i]`, from `rows[i]` on. `places` is as in `gather`, of a column
of scalars, which are never narrowed.
"""

import numpy as np

from rlkit_data.loader.kernels.intrinsics import byte_at, float_at, prefetch
from rlkit_data.system.compiling import compiled

_AHEAD = 32  # windows


@compiled(nogil=True)
def until_set(places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The spans, each ending at its first flag that is set."""
    cut = spans.copy()
    for i in range(len(spans)):
        first = places[blocks[i], 0] + rows[i]
        for k in range(spans[i]):
            if byte_at(first + k):
                cut[i] = k + 1
                break
    return cut


@compiled(nogil=True)
def sums(
    places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, spans: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """weights[0] * x[row] + weights[1] * x[row + 1] + ..., in that order, for float64 x."""
    totals = np.empty(len(spans))
    for i in range(len(spans)):
        if i + _AHEAD < len(spans):
            prefetch(places[blocks[i + _AHEAD], 0] + 8 * rows[i + _AHEAD])
        first, total = places[blocks[i], 0] + 8 * rows[i], 0.0
        for k in range(spans[i]):
            total += weights[k] * float_at(first + 8 * k)
        totals[i] = total
    return totals
