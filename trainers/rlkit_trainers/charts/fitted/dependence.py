"""Rows that depend on those before them: forecasting them, and resampling them in blocks.

A chart on such rows raises its false alarms in clusters, so a reference holds too few of them to set limits
by. The errors of a forecast from the last rows are far nearer to independent, and a fault shows in them too.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

MAX_ORDER, MAX_LAG = 6, 100
_FALSE_FINDING = 0.005  # How often independent rows are taken for dependent.
_NEAR = 3  # Lags at which dependence is believed on the evidence of one alone.
_PENALTY = 5  # What a further lag must add to twice the log-likelihood: between AIC and BIC.
_BOUND = 1e12  # On a standardised value, so that its square fits a float32.
_REPEATS = 0.15
_CALM = 4  # Standard deviations within which a forecast follows the process.


@dataclass(frozen=True)
class Forecast:
    """Standardises each variable, and subtracts its autoregression: e[t] = z[t] - sum_k a[k] * z[t - 1 - k].

    Attributes:
        centre, scale: [d].
        coarse: [d] bool, the variables that are first rounded to float32. It does them no harm, and a value
            then ties with the reference's in whichever precision it comes.
        weights: [order, d], a. With independent rows, the order is 0.
        reach: [d]. Past values are clipped to it, so that a forecast does not follow a drift out of range.
    """

    centre: np.ndarray
    scale: np.ndarray
    coarse: np.ndarray
    weights: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        """From consecutive rows [N, d], with NaN for what is missing."""
        low, high = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
        unit = np.maximum(np.maximum(-low, high), 1e-300)  # Squares of the values themselves could overflow.
        centre, varies = np.nanmean(rows / unit, axis=0) * unit, high > low
        # Any change in a variable that never varied is to count as a large one.
        scale = np.where(varies, np.nanstd(rows / unit, axis=0) * unit, 1e-6 * np.maximum(unit, 1e-3))
        coarse = (~varies | (unit < 1e3 * scale)) & (scale > 1e-30) & (unit < 1e30)
        centre = np.where(varies, centre, _rounded(low, coarse))
        plain = cls(centre, scale, coarse, np.zeros((0, len(centre))), np.zeros(len(centre)))
        return plain.refit(plain.standardise(rows))

    def refit(self, standard: np.ndarray, scatter: np.ndarray | float = 1) -> Self:
        """With the autoregression of standardised rows, whose standard deviations are `scatter` [d]."""
        reach = np.maximum(_CALM * scatter, np.nanmax(np.abs(standard), axis=0))
        return replace(self, weights=_autoregressions(standard), reach=reach)

    @property
    def order(self) -> int:
        return len(self.weights)

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip((_rounded(rows, self.coarse) - self.centre) / self.scale, -_BOUND, _BOUND)

    def errors(self, standard: np.ndarray, past: np.ndarray | None = None) -> np.ndarray:
        """[N, d] float32, of standardised rows that follow `past` [order, d], by default unknown.

        An error is NaN if a value that it needs is missing; a whole row is, if a whole row that it needs is.
        """
        past = np.full(self.weights.shape, np.nan) if past is None else past
        known, errors = np.clip(np.concatenate([past, standard]), -self.reach, self.reach), standard.copy()
        for lag, weights in enumerate(self.weights, start=1):
            earlier = known[self.order - lag : len(known) - lag]
            errors -= np.where(weights != 0, weights * earlier, 0)
            errors[np.isnan(earlier).all(axis=1)] = np.nan
        return errors.astype(np.float32)


def _rounded(values: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.where(coarse, values.astype(np.float32), values)


def _normalised(values: np.ndarray) -> np.ndarray:
    """Mean 0 and variance 1 for each column that varies, and 0 for what is missing."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0)).astype(np.float32)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 1e-6, spread, np.inf)


def _autocorrelations(unit: np.ndarray, lags: int) -> np.ndarray:
    """[lags + 1, d], of normalised columns."""
    return np.array(
        [np.einsum("td,td->d", unit[lag:], unit[: len(unit) - lag]) for lag in range(lags + 1)]
    ) / len(unit)


def _significant(unit: np.ndarray, lags: int) -> np.ndarray:
    """[lags] bool: whether any column, or their mean, has an autocorrelation beyond chance at each lag."""
    (count, width), found = unit.shape, _autocorrelations(unit, lags)[1:]
    alone, pooled = (NormalDist().inv_cdf(1 - _FALSE_FINDING / 4 / lags / tests) for tests in (width, 1))
    chance = (alone * count**0.5 + 2 * np.square(unit).max(axis=0)) / count  # Rare values may meet twice.
    overlap = np.square(unit.T @ unit / count).mean()  # Correlated columns tell less than so many others.
    return (np.abs(found) > chance).any(axis=1) | (
        np.abs(found.mean(axis=1)) > pooled * (overlap / count) ** 0.5
    )


def _autoregressions(standard: np.ndarray) -> np.ndarray:
    """[order, d], by Levinson's recursion. If rows depend at all, each column has the order that pays."""
    unit = _normalised(standard)
    if not _significant(unit, _NEAR).any():
        return np.zeros((0, unit.shape[1]))
    found = _autocorrelations(unit, MAX_ORDER).astype(float)
    weights, variance = np.zeros((MAX_ORDER, unit.shape[1])), np.ones(unit.shape[1])
    best, lowest = weights.copy(), np.full(unit.shape[1], np.inf)
    for order in range(MAX_ORDER):
        partial = (found[order + 1] - (weights[:order] * found[order:0:-1]).sum(axis=0)) / variance
        weights[:order] -= partial * weights[:order][::-1]
        weights[order], variance = partial, np.maximum(variance * (1 - partial**2), 1e-9)
        penalised = np.log(variance) + order * _PENALTY / len(unit)
        best, lowest = np.where(penalised < lowest, weights, best), np.minimum(penalised, lowest)
    best[:, np.isnan(standard).mean(axis=0) > 0.1] = 0  # Their past is too often missing to forecast from.
    return best[: np.flatnonzero(best.any(axis=1)).max(initial=-1) + 1]


def memory(errors: np.ndarray) -> int:
    """The longest lag at which rows [N, d], or their sizes, still depend on each other; 0 if at none."""
    unit, lags = _normalised(errors), min(MAX_LAG, len(errors) // 10)
    found = _significant(unit, lags) | _significant(_normalised(np.minimum(np.abs(unit), 3)), lags)
    return int(np.flatnonzero(found if found.sum() > 1 else found[:_NEAR]).max(initial=-1)) + 1


def lag_one(standard: np.ndarray) -> np.ndarray:
    """[d], each column's autocorrelation."""
    return _autocorrelations(_normalised(standard), 1)[1]


def repeating(rows: np.ndarray) -> np.ndarray:
    """[d] bool, the variables that often have the same value twice running, as coarse readings do."""
    return (rows[1:] == rows[:-1]).mean(axis=0) > _REPEATS


def shuffled_blocks(count: int, block: int, length: int, random: np.random.Generator) -> np.ndarray:
    """[length] row numbers: the `count` rows time and again, each time cut into blocks anew and shuffled.

    No row comes twice in a lap. Drawn with replacement, twins in one window would look like a stuck sensor.
    """
    laps = []
    for _ in range(-(-length // count)):
        blocks = (np.arange(count) + random.integers(block)) // block
        laps.append(random.permutation(blocks[-1] + 1)[blocks].argsort(kind="stable"))
    return np.concatenate(laps)[:length]
