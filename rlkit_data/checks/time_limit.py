"""Spotting a time limit that the log recorded as a termination."""

import numpy as np

_LEAST_EPISODES = 3
_LEAST_SHARE = 0.01


def unmarked_time_limit(lengths: np.ndarray, terminated: np.ndarray) -> np.ndarray:
    """The episodes that end terminated at the longest length, if they pile up there; else none.

    Real terminations thin out towards the longest episode, so a pile is one that the length before it lacks.
    """
    longest = lengths == lengths.max(initial=0)
    suspects = np.flatnonzero(longest & terminated)
    before = int(np.count_nonzero(lengths == lengths.max(initial=0) - 1))
    piled = len(suspects) >= max(_LEAST_EPISODES, _LEAST_SHARE * len(lengths), 2 * before)
    unmarked = 2 * len(suspects) > np.count_nonzero(longest)  # Else a few real deaths on the last step.
    return suspects if piled and unmarked else suspects[:0]
