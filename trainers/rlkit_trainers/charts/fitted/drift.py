"""Following the slow drift of a variable's level, but not its jumps.

A variable is followed only if its forecast errors would otherwise wander, and then as slowly as keeps them
steady: whatever the level follows, the chart cannot see.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, special

from rlkit_data.system.compiling import compiled
from rlkit_trainers.charts.fitted.dependence import Forecast, repeating

SPANS = (200, 100, 50, 25)  # Rows over which a level may be averaged.
_FALSE_TREND, _FALSE_WANDERING = 0.015, 0.002  # How often a test finds these in a steady reference.
_SUSPECT = 0.1  # The same, for a variable that is under suspicion already.
_SLUGGISH = 0.2  # The sum of a forecast's weights, past which a variable has slow noise.
_VOUCHING = 2000  # Fewer rows cannot tell that noise from drift, where other variables drift.
_SLOW = 200  # The shortest period, in rows, that counts as wandering.
_RETURNS = 30  # How often a variable must come back to its mean within the reference, to be said to have one.
_FLICKER = 0.1  # Of a variable's mean move from row to row.
_RECENT = 0.2  # The newest row's weight in the mean deviation that tells a jump.
_JUMP = 5  # standard deviations of that mean
_PATIENCE = 1000  # Rows in which the deviation that counts as a jump grows by as much again.
_LEVEL, _SLOPE, _WEIGHT = range(3)  # Of a state. The recent deviation and the rows since a jump follow.


class Drift(NamedTuple):
    """Holt's smoothing of each variable's level and slope. All are [d], in standard deviations.

    Attributes:
        gains: the newest row's weight in the level; 0 where the variable is not followed.
        jumps: while the latest rows lie further from the level on average, it does not follow them.
        lowest, highest: where a fresh chart expects the level. The nearer they are, the less it trusts row 0.
        slopes: the part of the last slope that held throughout the reference. A fresh chart starts with it,
            and a level that waits for a jump to end moves no faster.
        scatter: the standard deviation around the level.
    """

    gains: np.ndarray
    jumps: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    slopes: np.ndarray
    scatter: np.ndarray

    @classmethod
    def fit(cls, standard: np.ndarray, allowed: np.ndarray) -> tuple[Self | None, np.ndarray]:
        """That of those `allowed` [d] of standardised rows [N, d], or None if none drifts; and the levels."""
        gains, unsteady = np.zeros(standard.shape[1]), allowed & (np.nanstd(standard, axis=0) > 0)
        if unsteady.any():
            unsteady[unsteady.copy()] = _wandering(standard[:, unsteady])
        for span in SPANS:
            if not unsteady.any():
                break
            gains[unsteady], part = 1 / span, standard[:, unsteady]
            unsteady[unsteady.copy()] = _unsteady(part - _smoothed(part, gains[unsteady])[0])
        if not gains.any():
            return None, np.zeros(standard.shape)
        levels, state = _smoothed(standard, gains)
        recent = _recent_means(np.nan_to_num(standard - levels))
        jumps = np.maximum(_JUMP * recent.std(axis=0), 1.25 * np.abs(recent).max(axis=0))
        scatter = np.where(gains > 0, np.nanstd(standard - levels, axis=0), 1)
        low, high = levels.min(axis=0), levels.max(axis=0)
        margin = (high - low) / 2
        overall = (levels[-1] - levels[0]) / len(levels)
        slopes = np.clip(state[:, _SLOPE], np.minimum(overall, 0), np.maximum(overall, 0))
        return cls(gains, jumps, low - margin, high + margin, slopes, scatter), levels

    def start(self) -> np.ndarray:
        """[d, 5], the state of a chart that has seen nothing."""
        state = np.zeros((len(self.gains), 5))
        state[:, _LEVEL], state[:, _SLOPE] = np.nan, self.slopes
        return state

    def settled(self) -> np.ndarray:
        """The state of one that has long seen the level 0."""
        state = np.zeros((len(self.gains), 5))
        state[:, _WEIGHT] = 1 / np.maximum(self.gains, 1e-9)
        return state

    def levels(self, standard: np.ndarray, state: np.ndarray) -> np.ndarray:
        """[N, d], where each of the standardised rows was expected from those before. Updates `state`."""
        return _follow(self, np.ascontiguousarray(standard), state)


@compiled(nogil=True, error_model="numpy")
def _follow(drift: Drift, standard: np.ndarray, state: np.ndarray) -> np.ndarray:
    levels = np.zeros(standard.shape)
    for j in np.flatnonzero(drift.gains):
        gain, lasting, (level, slope, weight, recent, held) = drift.gains[j], drift.slopes[j], state[j]
        for row in range(len(standard)):
            value = standard[row, j]
            if np.isnan(level) and not np.isnan(value):
                low, high = drift.lowest[j], drift.highest[j]
                weight = min((2 * drift.scatter[j] / (high - low)) ** 2, 1 / gain)
                level = min(max((weight * (low + high) / 2 + value) / (weight + 1), low), high)
            levels[row, j] = level
            # The weight of the past fades in a gap or a fault too, so that the level catches up after it.
            weight, held = (1 - gain) * weight, held + 1
            if np.isnan(value):
                continue
            recent += _RECENT * (value - level - recent)
            if abs(recent) <= drift.jumps[j]:
                held = 0
                slope += gain * gain / 4 * min(max(value - level, -drift.jumps[j] * 3), drift.jumps[j] * 3)
            if abs(recent) <= drift.jumps[j] * (1 + held / _PATIENCE) + held * abs(slope):
                weight += 1
                level += (value - level) / weight
            level += min(max(slope, min(lasting, 0)), max(lasting, 0)) if held else slope
        state[j] = level, slope, weight, recent, held
    return levels


def _smoothed(standard: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels of a reference, which has no jumps, and the last state. A pass backwards finds the first."""
    far, zeros = np.full(len(gains), 1e30), np.zeros(len(gains))
    drift = Drift(gains.copy(), far, -far, far, zeros, zeros)
    state = drift.start()
    drift.levels(standard[::-1], state)
    state[:, _SLOPE] *= -1
    return drift.levels(standard, state), state


@compiled(nogil=True)
def _recent_means(deviations: np.ndarray) -> np.ndarray:
    """[N, d], the moving averages of deviations [N, d] that tell a jump."""
    recent = np.zeros((len(deviations) + 1, deviations.shape[1]))
    for row in range(len(deviations)):
        for j in range(deviations.shape[1]):
            recent[row + 1, j] = (1 - _RECENT) * recent[row, j] + _RECENT * deviations[row, j]
    return recent[1:]


def _slow_waves(deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[waves, d], the power of forecast errors in their mean and each slow cosine, which by chance alone is
    chi-squared; and [d], about how often each variable comes back to its mean.
    """
    # A forecast that had seen a trend would learn to follow it, and so hide it from this test.
    calm = _detrended(deviations)
    forecast = replace(Forecast.fit(calm), reach=np.full(calm.shape[1], np.inf))
    errors = forecast.errors(deviations)
    usable = ~np.isnan(errors).all(axis=1)
    variances = np.maximum(np.nan_to_num(forecast.errors(calm)[usable]).var(axis=0), 1e-20)
    waves = fft.dct(np.nan_to_num(errors[usable]), axis=0, norm="ortho")
    slow = waves[: max(3, 2 * len(waves) // _SLOW + 1)]
    return slow**2 / variances, len(waves) * (1 - forecast.weights.sum(axis=0))


def _detrended(values: np.ndarray) -> np.ndarray:
    """Each column less its parabola."""
    basis = np.vander(np.linspace(-1, 1, len(values)), 3)
    known = (~np.isnan(values)).astype(float)
    products = np.einsum("td,ti,tj->dij", known, basis, basis, optimize=True)
    weights = np.linalg.pinv(products) @ (np.nan_to_num(values).T @ basis)[..., None]
    return values - basis @ weights[..., 0].T


def _chance(power: np.ndarray, axis: int | None = 0) -> np.ndarray:
    return special.chdtrc(power.size if axis is None else len(power), power.sum(axis=axis))


def _wandering(standard: np.ndarray) -> np.ndarray:
    """[d] bool. A trend shows in the slowest wave, and wandering in many."""
    power, returns = _slow_waves(standard)
    tests = [(power[1:2], _FALSE_TREND), (power[1:5], _FALSE_WANDERING), (power[1:], _FALSE_WANDERING)]
    found = np.any([_chance(band) < level / len(returns) for band, level in tests], 0)
    # Around a moving level, a reading that mostly rests looks stuck. That pays only where it goes somewhere.
    trend = special.fdtrc(1, len(power) - 2, power[1] / np.maximum(power[2:].mean(axis=0), 1e-20))
    moving = ~_resting(standard)
    found &= moving | (trend < _FALSE_TREND)
    found |= (returns < _RETURNS) | _roaming(standard)
    if found.all():
        return found
    # Drifts that are too faint to tell one by one can add up; and where one variable drifts, others may well.
    together = any(_chance(band[:, ~found], None) < level for band, level in tests[:2])
    suspect = np.full(len(found), together)
    if found.any():
        sluggish = returns < (1 - _SLUGGISH) * len(standard)
        suspect |= (_chance(power[1:2]) < _SUSPECT) | (sluggish & (len(standard) < _VOUCHING))
    # A moving level undoes the ties of coarse readings, which costs more than a faint drift does.
    return found | (suspect & moving & ~repeating(standard))


def _resting(standard: np.ndarray) -> np.ndarray:
    """[d] bool, the variables that stay where they were in most rows, but for a flicker."""
    moves = np.abs(np.diff(standard, axis=0))
    usual = np.nan_to_num(moves).mean(axis=0)
    return (moves <= _FLICKER * usual).sum(axis=0) > (moves > _FLICKER * usual).sum(axis=0)


def _roaming(standard: np.ndarray) -> np.ndarray:
    """[d] bool, those that are mostly the slowest waves. Noise makes a forecast overrate their returns."""
    power = fft.dct(np.nan_to_num(standard), axis=0, norm="ortho")[1:] ** 2
    return power[: min(_RETURNS // 2, 2 * len(power) // _SLOW)].sum(axis=0) > power.sum(axis=0) / 2


def _unsteady(deviations: np.ndarray) -> np.ndarray:
    """[d] bool, of variables that are followed already, and so get less benefit of the doubt."""
    power, returns = _slow_waves(deviations)
    slow = [(_chance(band) < _SUSPECT) & (band.mean(axis=0) > 1.2) for band in (power[:5], power)]
    return (returns < _RETURNS) | np.any(slow, axis=0)
