"""The evidence that one variable has a fault of a given kind, by Shiryaev and Roberts' statistic.

For each variable and kind, R[t] = (1 + R[t - 1]) * L[t], where L is the likelihood ratio of the newest row
under that fault against the reference. So R sums the odds of every row at which the fault may have begun.
"""

from typing import NamedTuple, Self

import numpy as np

from rlkit_data.system.compiling import compiled
from rlkit_trainers.charts.statistics.classical import Whitening

KINDS = ("small shift", "shift", "large shift", "wider spread", "stuck sensor", "changed shape")

_SHIFTS = np.array([0.5, -0.5, 1, -1, 2, -2])  # In standard deviations. Each pair is one of the KINDS.
_SPREAD = 2  # The factor on the standard deviation.
_REACH, _STEPS = 6, 241  # Ratios are tabulated at so many steps, to so many standard deviations either way.
_STILL, _STUCK = 0.2, 0.95  # The share of moves that count as none: in control, and of a stuck sensor.
_BINS, _BIN = 21, 0.4  # Of a variable's histogram; and their width in standard deviations.
_RECENT, _TRUST = 0.08, 0.75  # The newest row's weight in the recent histogram, and its own in the forecast.
_HIGHEST = 1e30
_TABLED = len(_SHIFTS) + 1
_SUMS = _TABLED + 2  # A variable's state is its sums R, its last value, and its recent histogram.


class Evidence(NamedTuple):
    """What the likelihood ratios need to know of a reference of d variables.

    Attributes:
        mean, spread: [d].
        adjusting: [d, d], from centred rows to what is left of each variable given the others, standardised.
        ratios: [d, steps, 7], of each shift and the wider spread at such a value. In control their mean is 1.
        still, stillness: [d], the largest move that counts as none, and the share of moves that small.
        shares: [d, bins], the histogram.
        smooth: [bins], that of a normal variable.
    """

    mean: np.ndarray
    spread: np.ndarray
    adjusting: np.ndarray
    ratios: np.ndarray
    still: np.ndarray
    stillness: np.ndarray
    shares: np.ndarray
    smooth: np.ndarray

    @classmethod
    def estimate(cls, reference: np.ndarray, whitening: Whitening) -> Self:
        spread = reference.std(axis=0, dtype=float)
        spread[spread == 0] = 1
        adjusting = whitening.matrix @ whitening.matrix.T / np.linalg.norm(whitening.matrix, axis=1)
        values = np.linspace(-_REACH, _REACH, _STEPS)[:, None]
        ratios = np.exp(np.hstack([_SHIFTS * values, values**2 * (1 - _SPREAD**-2) / 2]))
        seen = _histograms((reference - whitening.mean) @ adjusting, 2 * _REACH / (_STEPS - 1), _STEPS)
        standard = (reference - whitening.mean) / spread
        moves = np.abs(np.diff(standard, axis=0))
        still = np.quantile(moves, _STILL, axis=0) + 1e-4
        smooth = np.exp(-((_BIN * (np.arange(_BINS) - _BINS // 2)) ** 2) / 2)
        smooth /= smooth.sum()
        shares = _histograms(standard, _BIN, _BINS) + (1 + 10 * smooth) / len(reference)
        return cls(
            whitening.mean,
            spread,
            adjusting,
            ratios / (seen @ ratios)[:, None],
            still,
            np.minimum((moves <= still).mean(axis=0), _STUCK),
            shares / shares.sum(axis=1, keepdims=True),
            smooth,
        )

    def start(self, runs: int) -> np.ndarray:
        """[runs, d, S], the state of charts that have seen nothing."""
        state = np.zeros((runs, len(self.mean), _SUMS + 1 + _BINS))
        state[..., _SUMS], state[..., _SUMS + 1 :] = np.nan, self.shares
        return state

    def of(self, rows: np.ndarray, state: np.ndarray | None = None) -> np.ndarray:
        """[R, T, KINDS], the log of the variables' mean R, for rows [R, T, d]. Updates any `state`."""
        centred, state = rows - self.mean, self.start(len(rows)) if state is None else state
        return _gather(self, centred / self.spread, centred @ self.adjusting, state)

    @staticmethod
    def by_variable(state: np.ndarray, kind: int) -> np.ndarray:
        """[d], each variable's R for one of the KINDS, from a chart's state [d, S]."""
        pairs = len(_SHIFTS) // 2
        return state[:, 2 * kind : 2 * kind + 2].sum(axis=1) if kind < pairs else state[:, pairs + kind]


def _histograms(values: np.ndarray, width: float, bins: int) -> np.ndarray:
    """[d, bins], the share of values [N, d] in bins around 0. The outermost take all beyond."""
    places = np.clip(np.floor(values / width + bins / 2), 0, bins - 1).astype(int)
    return np.array([np.bincount(column, minlength=bins) for column in places.T]) / len(values)


@compiled(nogil=True, error_model="numpy")
def _gather(model: Evidence, standard: np.ndarray, adjusted: np.ndarray, states: np.ndarray) -> np.ndarray:
    runs, steps, width = standard.shape
    evidence, totals = np.empty((runs, steps, len(KINDS)), np.float32), np.empty(_SUMS)
    ratios, stillness, shares = model.ratios, model.stillness, model.shares
    for run in range(runs):
        state = states[run]
        for step in range(steps):
            totals.fill(0)
            for j in range(width):
                value, left = standard[run, step, j], adjusted[run, step, j]
                place = int(min(max(left * (_STEPS - 1) / (2 * _REACH) + _STEPS / 2, 0), _STEPS - 1))
                for which in range(_TABLED):
                    state[j, which] = (1 + state[j, which]) * ratios[j, place, which]

                is_still = abs(value - state[j, _SUMS]) <= model.still[j]
                stuck = _STUCK / stillness[j] if is_still else (1 - _STUCK) / (1 - stillness[j])
                state[j, _TABLED], state[j, _SUMS] = (1 + state[j, _TABLED]) * stuck, value

                # Under a changed shape, the latest rows forecast a variable better than the reference.
                place = int(min(max(value / _BIN + _BINS / 2, 0), _BINS - 1))
                forecast = _TRUST * state[j, _SUMS + 1 + place] + (1 - _TRUST) * model.smooth[place]
                state[j, _TABLED + 1] = (1 + state[j, _TABLED + 1]) * forecast / shares[j, place]
                for other in range(_BINS):
                    state[j, _SUMS + 1 + other] *= 1 - _RECENT
                state[j, _SUMS + 1 + place] += _RECENT

                for which in range(_SUMS):
                    state[j, which] = min(state[j, which], _HIGHEST)
                    totals[which] += state[j, which]
            pairs = len(_SHIFTS) // 2
            for kind in range(len(KINDS)):
                total = (
                    (totals[2 * kind] + totals[2 * kind + 1]) / 2 if kind < pairs else totals[pairs + kind]
                )
                evidence[run, step, kind] = np.log(total / width)
    return evidence
