"""What a policy sees at a step. All but the raw rows are the same whichever way the process has shifted."""

from collections.abc import Sequence

import numpy as np

from rlkit_trainers.charts.rules import Runs

SPANS = (1, 2, 4, 8, 16, 32, 64)  # Rows over which the recent excess is averaged.
MIN_HISTORY = 15
_USUAL = -2.5  # About the mean excess in control. It stands for a statistic that is not ready.
_HIGHEST = 8  # Past this excess, more says nothing new.
_GROWN = 16  # Past this age a chart is not told its age, lest it learn when faults are wont to come.


def summaries(runs: Runs, choices: Sequence[int], run: np.ndarray, step: np.ndarray) -> np.ndarray:
    """[N, len(choices) * len(SPANS) + 1]: each statistic's mean excess over each span, and the age."""
    used, run = np.unique(run, return_inverse=True)
    totals = np.cumsum(_lifted(runs.excess[used][..., choices]), axis=1, dtype=float)
    totals = np.pad(totals, ((0, 0), (1, 0), (0, 0)))
    latest = totals[run, step + 1]
    means = [(latest - totals[run, np.maximum(step + 1 - span, 0)]) / span for span in SPANS]
    age = np.minimum(step + 1, _GROWN)[:, None] / _GROWN
    return np.hstack([np.stack(means, axis=2).reshape(len(run), -1), age], dtype=np.float32)


def observe(inputs: str, runs: Runs, windows: Sequence[int], run: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The states at N steps, for a policy that chooses among `windows`.

    Args:
        inputs: `summaries` gives [N, F], as above. The others give the last max(15, windows) steps, newest
            last and zeros in front: `rows` [N, L, d]; `distances` [N, L, 3 * windows], with each window's
            excess, whether it is ready, and its mean excess over the last 32 rows.
    """
    count = len(windows)
    if inputs == "summaries":
        return summaries(runs, range(count), run, step)
    past = step[:, None] + np.arange(1 - max(MIN_HISTORY, *windows), 1)
    if inputs == "rows":
        states = runs.pool[runs.order[run[:, None], np.maximum(past, 0)]]
    else:
        used, run = np.unique(run, return_inverse=True)
        excess = runs.excess[used, :, :count]
        totals = np.pad(np.cumsum(_lifted(excess), axis=1), ((0, 0), (32, 0), (0, 0)))
        channels = [_lifted(excess), np.isfinite(excess), (totals[:, 32:] - totals[:, :-32]) / 32]
        states = np.concatenate(channels, axis=2)[run[:, None], np.maximum(past, 0)]
    return np.where(past[..., None] >= 0, states, 0).astype(np.float32)


def _lifted(excess: np.ndarray) -> np.ndarray:
    return np.where(excess > -np.inf, np.minimum(excess, _HIGHEST) - _USUAL, 0)
