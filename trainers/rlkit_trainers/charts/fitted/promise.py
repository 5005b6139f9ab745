"""Testing a chart's promise of an ARL0, and the reasons to doubt it."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, special

from rlkit_data.progress import progress_bar
from rlkit_data.system.wording import counted
from rlkit_trainers.charts.fitted.calibrating import ENOUGH_RUNS, Baseline, Calibrated
from rlkit_trainers.charts.fitted.parameters import ChartParameters
from rlkit_trainers.charts.fitted.reference import Reference
from rlkit_trainers.charts.fitted.watching.monitor import CHUNK, Monitor
from rlkit_trainers.charts.settings import MAX_REFERENCE_ROWS

TOLERANCE = 1.5  # The factor within which an ARL0 counts as kept.
_LATER_RUNS = 100  # The later rows are a third of all, or room for so many runs.
_TOO_MANY, _TOO_FEW = 0.02, 0.002  # How often chance alone gives counts of alarms that are held against it.
_BLOCK, _WAVES = 50, 6  # Rows whose spread is taken together; and the slow waves that are looked for in it.
_SPREAD_CHANCE = 0.005
_OWN_SWING, _JOINT_SWING = 0.3, 0.04  # The least changes that matter: in one variance, and in all.
_LONG_LAG, _MANY_RUNS = 40, 40  # From that lag on, the calibrating rows need room for so many runs.
_STEP_ROWS, _STEP = 20, 6  # Rows whose median is a level; and its standard deviations that make a step.


def split_in_time(rows: np.ndarray, arl0: float) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later rows. A variable that the earlier ones lack is 0 in both."""
    usable = np.flatnonzero(~np.isnan(rows).all(axis=1))
    cut = usable[-min(len(usable) // 3, round(_LATER_RUNS * arl0))]
    if (lacking := np.isnan(rows[:cut]).all(axis=0)).any():
        rows = rows.copy()
        rows[np.ix_(usable, lacking)] = 0
    return rows[:cut], rows[cut:]


@dataclass(frozen=True)
class Promise:
    """What a chart did on later rows of its reference, having been fitted to the earlier ones alone.

    Attributes:
        arl0: the rows for each alarm; None if there was none.
        interval: of 95%, for a Poisson count of alarms. It has no upper end if there was none.
        variable: the one that drove most alarms.
    """

    rows: int
    alarms: int
    arl0: float | None
    interval: tuple[float, float | None]
    variable: str | None

    @classmethod
    def test(cls, chart: ChartParameters, later: np.ndarray) -> Self:
        monitor, alarms = Monitor(chart), []
        with progress_bar(len(later), "test", "row") as bar:
            for first in range(0, len(later), CHUNK):
                alarms += monitor.feed(later[first : first + CHUNK], None).alarms
                bar.update(monitor.seen - first)
        rows, count = monitor.tested, len(alarms)
        low = float(rows / special.gammaincinv(count + 1, 0.975))
        if not count:
            return cls(rows, 0, None, (low, None), None)
        leading = Counter(name for alarm in alarms for name in list(alarm.variables)[:1]).most_common(1)
        interval = low, float(rows / special.gammaincinv(count, 0.025))
        return cls(rows, count, rows / count, interval, leading[0][0] if leading else None)

    def __str__(self) -> str:
        low, high = self.interval
        seen = f"over {low:,.0f} (95% interval {low:,.0f} to infinity)"
        if high is not None:
            seen = f"{self.arl0:,.0f} (95% interval {low:,.0f} to {high:,.0f})"
        return f"{seen}, from {counted(self.alarms, 'alarm')} in the last {counted(self.rows, 'row')}"


def doubts(
    reference: Reference, baseline: Baseline, calibrated: Calibrated, promise: Promise, arl0: float
) -> list[str]:
    """A warning for each reason to believe that the true ARL0 is not within TOLERANCE of `arl0`."""
    found = [
        f"{reference.label} cannot support an ARL0 of {arl0:g}: {reason}"
        for reason in (
            *_broken(promise, arl0),
            *_changing_spread(reference, baseline),
            *_steps(reference, baseline),
            *_long_memory(baseline, arl0),
            *_coarse(calibrated, arl0),
        )
    ]
    if not baseline.is_short(arl0):
        return found
    return [
        f"{reference.label} is too short for an ARL0 of {arl0:g}: {len(baseline.others):,} rows calibrate, "
        f"so it cannot support that promise, and the true ARL0 may be far off. Give at least "
        f"{_rows_needed(arl0):,} rows, or ask for a lower ARL0.",
        *found,
    ]


def _rows_needed(arl0: float, runs: int = ENOUGH_RUNS) -> int:
    calibrating = math.ceil(runs * arl0)
    return calibrating + min(calibrating, MAX_REFERENCE_ROWS)


def _broken(promise: Promise, arl0: float) -> Iterator[str]:
    count, expected = promise.alarms, promise.rows / arl0
    seen = f"on its later rows the ARL0 was {promise}."
    if count > TOLERANCE * expected and special.pdtrc(count - 1, expected) < _TOO_MANY:
        yield (
            f"{seen} They differ from the earlier ones, most of all in {promise.variable!r}: the process "
            "drifts or cycles in a way that the chart cannot follow, or had a fault. Give a longer reference "
            "that covers all normal operation, mark faults with --labels, or --ignore that variable."
        )
    if count < expected / TOLERANCE and special.pdtr(count, expected) < _TOO_FEW:
        yield (
            f"{seen} They are calmer than the earlier ones, so the limits are too wide. Leave out the rows "
            "of a start-up, or mark faults with --labels."
        )


def _changing_spread(reference: Reference, baseline: Baseline) -> Iterator[str]:
    """A few percent in the variance of all variables halve an ARL0, which takes many alarms to see."""
    errors, blocks = baseline.errors, len(baseline.errors) // _BLOCK
    if blocks < 4 * _WAVES:
        return
    centred = np.nan_to_num(errors - np.nanmean(errors, axis=0))[: blocks * _BLOCK]
    energy = np.minimum(centred**2 / np.maximum(centred.var(axis=0), 1e-12), 9)  # Outliers count for little.
    energy = energy.reshape(blocks, _BLOCK, -1).mean(axis=1, dtype=float)
    chances, swings = _slow_change(energy, _WAVES)
    (chance,), (swing,) = _slow_change(energy.mean(axis=1, keepdims=True), 1)
    own = (chances < _SPREAD_CHANCE / len(chances)) & (swings > _OWN_SWING)
    if own.any() or (chance < 2 * _SPREAD_CHANCE and swing > _JOINT_SWING):
        name = reference.variables.owners[int(np.where(own | ~own.any(), chances, 1).argmin())]
        yield (
            f"the spread of its variables changes with time, most clearly that of {name!r}, and the chart "
            "follows only levels. Fit it to one steady way of operating, or --ignore that variable."
        )


def _slow_change(series: np.ndarray, waves: int) -> tuple[np.ndarray, np.ndarray]:
    """[d] each: the chance of such slow waves in steady series [N, d], and their size against the mean."""
    power = fft.dct(series, axis=0, norm="ortho") ** 2
    slow, fast = power[1 : waves + 1], power[_WAVES + 1 : max(len(series) // 4, 4 * _WAVES)]
    chances = special.fdtrc(waves, len(fast), slow.mean(axis=0) / np.maximum(fast.mean(axis=0), 1e-12))
    return chances, np.sqrt(8 * slow.sum(axis=0) / np.maximum(power[0], 1e-12))


def _steps(reference: Reference, baseline: Baseline) -> Iterator[str]:
    """Rare moves of a variable's median that are far larger than its usual ones, and than its noise."""
    standard = baseline.forecast.standardise(reference.rows)[:, reference.numeric]
    count = len(standard) // _STEP_ROWS
    blocks = standard[: count * _STEP_ROWS].reshape(count, _STEP_ROWS, standard.shape[1])
    if count < 20 or not blocks.size:
        return
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of blocks without a value.
        medians, noise = np.nanmedian(blocks, axis=1), np.nanstd(np.diff(standard, axis=0), axis=0) / 3
        medians[np.isnan(blocks).mean(axis=1) > 0.5] = np.nan  # Those of a few values are noisy.
        moves = np.abs(medians[2:] - medians[:-2])
        usual = np.fmax(np.nanquantile(moves, 0.9, axis=0) / 1.645, np.fmax(noise, 1e-12))
        sizes = np.nan_to_num(np.nanmax(moves, axis=0) / usual)
    if sizes.max() > _STEP:
        name = np.array(reference.variables.owners, object)[reference.numeric][sizes.argmax()]
        yield (
            f"the level of {name!r} moves in sudden steps, each of which raises many alarms. Mark them with "
            "--labels if they are faults, fit a chart for each set point, or --ignore that variable."
        )


def _long_memory(baseline: Baseline, arl0: float) -> Iterator[str]:
    """Blocks that long make no new runs, so the limits rest on the few alarms that the rows hold."""
    if baseline.lag >= _LONG_LAG and len(baseline.others) < _MANY_RUNS * arl0:
        yield (
            f"it has a cycle or a memory that the forecast does not remove, as errors {baseline.lag} rows "
            f"apart still depend on each other. Give at least {_rows_needed(arl0, _MANY_RUNS):,} rows, or "
            "subtract the cycle first."
        )


def _coarse(calibrated: Calibrated, arl0: float) -> Iterator[str]:
    if calibrated.reached > 0.9 * TOLERANCE * arl0:
        yield (
            "its readings are so coarse that no limit gives it, and false alarms will be much rarer. Record "
            "finer readings, or use --chart mewma, which averages them."
        )
