"""Dividing a whole number in given proportions."""

from collections.abc import Sequence

import numpy as np


def apportion(total: int, shares: Sequence[float]) -> list[int]:
    """Counts that sum to `total`, by largest remainder, with at least one for each share above 0.

    `total` must be at least the number of such shares.
    """
    exact = total * np.asarray(shares, float) / sum(shares)
    counts = np.floor(exact + 1e-9).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    for empty in np.flatnonzero((counts == 0) & (exact > 0)):
        counts[counts.argmax()] -= 1
        counts[empty] = 1
    return counts.tolist()
