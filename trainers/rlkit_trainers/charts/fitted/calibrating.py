"""From a reference's rows to a chart's limits: what it watches, and resampled in-control runs of that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rlkit_data.errors import FormatError
from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.fitted.dependence import Forecast, memory, repeating, shuffled_blocks
from rlkit_trainers.charts.fitted.drift import Drift
from rlkit_trainers.charts.policies import Mixture
from rlkit_trainers.charts.rules import Highest, Rule, Runs
from rlkit_trainers.charts.run_lengths import (
    Limits,
    Stream,
    mean_length,
    run_lengths,
    steady_lead,
    stream_length,
)
from rlkit_trainers.charts.settings import MAX_REFERENCE_ROWS, Design
from rlkit_trainers.charts.statistics.classical import Whitening
from rlkit_trainers.charts.statistics.detector import Detector

ENOUGH_RUNS = 10  # False alarms that the calibrating rows should have room for.
_FEWEST_ERRORS = 20
_STICKY_LAG = 12
# Errors look calmer than later ones will: the forecast was fitted to them, and blocks cut their slow waves.
_FLATTERY = 1.1  # What that does to the ARL0.
# Of the false alarms: the forest's, MEWMA's and T2's. T2 has few, as its limit rests on a few extreme rows.
SHARES = {"combined": (0.45, 0.4, 0.15), "forest": (1, 0, 0), "mewma": (0, 1, 0), "t2": (0, 0, 1)}


@dataclass(frozen=True)
class Baseline:
    """A process in control: its drift and forecast, and the errors that they leave.

    Attributes:
        drift: None if no variable is followed.
        errors: [N, d], in their order of time.
        reference, others: the same in two parts: one to compare rows with, and one to resample.
        lag: the longest at which errors still depend on each other.
        sticky: whether coarse readings are forecast. The forest sees their errors repeat, though no lag does.
    """

    forecast: Forecast
    drift: Drift | None
    errors: np.ndarray
    reference: np.ndarray
    others: np.ndarray
    lag: int
    sticky: bool

    @classmethod
    def fit(cls, rows: np.ndarray, followable: np.ndarray, label: str) -> Self:
        """From consecutive encoded rows [N, d]. The drift of those `followable` [d] may be followed."""
        forecast = Forecast.fit(rows)
        standard = forecast.standardise(rows)
        drift, levels = Drift.fit(standard, followable)
        if drift:
            forecast = forecast.refit(standard - levels, drift.scatter)
        errors = forecast.errors(standard - levels)
        errors = errors[~np.isnan(errors).all(axis=1)]
        if len(errors) < _FEWEST_ERRORS:
            raise FormatError(
                f"{label} has too few consecutive rows to forecast from. Give a longer unbroken stretch."
            )
        # The reference set takes the start of each tenth of the rows, so that both parts span the whole time.
        size, place = min(MAX_REFERENCE_ROWS, len(errors) // 2), np.arange(len(errors))
        chosen = np.isin(place, (place * 10 % len(errors)).argsort(kind="stable")[:size])
        sticky = bool((repeating(rows) & forecast.weights.any(axis=0)).any())
        parts = _completed(errors[chosen]), errors[~chosen]
        return cls(forecast, drift, errors, *parts, memory(errors), sticky)

    def is_short(self, arl0: float) -> bool:
        return len(self.others) < ENOUGH_RUNS * arl0

    def block(self, arl0: float) -> int:
        """How many consecutive rows stay together in resampling."""
        if not (self.lag or self.is_short(arl0) or self.forecast.order or self.drift):
            return 1
        return max(
            min(5 * max(self.lag, self.forecast.order, _STICKY_LAG * self.sticky), len(self.others) // 10), 5
        )

    def stream(self, detector: Detector, arl0: float, runs: int, seed: int, label: str) -> Stream:
        """Resampled rows for about so many in-control runs."""
        random = np.random.default_rng(derive_key(seed))
        order = shuffled_blocks(len(self.others), self.block(arl0), stream_length(runs, arl0), random)
        return Stream.watch(
            detector, detector.whitening.fill(self.others), order, derive_key("fit", seed), label
        )


@dataclass(frozen=True)
class Calibrated:
    """
    Attributes:
        reached: the ARL0 on the resampled runs. Where a statistic has few values, it is too high.
    """

    detector: Detector
    limits: Limits
    rule: Rule
    threshold: float
    reached: float


def calibrate(
    baseline: Baseline,
    design: Design,
    chart: str | Rule,
    *,
    arl0: float,
    runs: int,
    seed: int,
    workers: int | None,
    label: str,
) -> Calibrated:
    """Each statistic's own limit, and the threshold of a policy or of one of the charts in SHARES."""
    detector = Detector(baseline.reference, design, workers)
    stream = baseline.stream(detector, arl0, runs, seed, label)
    statistics, set_aside = stream.statistics(detector), 0.0
    flattery = _FLATTERY if baseline.forecast.order else 1
    arl0 *= flattery
    if isinstance(chart, Rule):
        rule, limits = chart, Limits.find(statistics, arl0)
    else:
        shares = false_alarm_shares(chart, design)
        rule, targets = Highest(tuple(np.flatnonzero(shares).tolist())), arl0 / np.where(shares, shares, 1)
        limits = Limits.find(statistics, targets)
        if targets[-1] > len(stream.pool):
            # T2's limit lies past every row that there is. The false alarms that resampling cannot show are
            # set aside for it.
            limits.limits[-1] *= (targets[-1] / len(stream.pool)) ** _tail(detector.whitening(stream.pool))
            set_aside = shares[-1]
    if set_aside == 1:
        return Calibrated(detector, limits, rule, 0, arl0 / flattery)
    mixes = isinstance(rule, Mixture)
    evidence = stream.evidence(detector) if mixes else None
    pieces = Runs(limits.excess(statistics), stream.pool, stream.order[stream.pieces], evidence)
    threshold = rule.calibrate(pieces, arl0 / (1 - set_aside))
    lengths = run_lengths(rule.scores(pieces, threshold), threshold)
    reached = mean_length(lengths, steady_lead(arl0) if mixes else 0) * (1 - set_aside)
    return Calibrated(detector, limits, rule, threshold, float(reached / flattery))


def false_alarm_shares(chart: str, design: Design) -> np.ndarray:
    """[K], for each statistic."""
    (forest, *classical), windows = SHARES[chart], len(design.windows)
    return np.array([forest / max(windows, 1)] * windows + classical)


def _tail(white: np.ndarray) -> float:
    """Hill's estimate of the index of T2's tail, taken for a Pareto's."""
    highest = np.sort(np.square(white).sum(axis=1))[-10 - len(white) // 100 :]
    return np.log(np.maximum(highest[1:], 1e-9) / max(highest[0], 1e-9)).mean()


def _completed(rows: np.ndarray) -> np.ndarray:
    filled = np.nan_to_num(rows)
    for _ in range(3 if np.isnan(rows).any() else 0):
        filled = Whitening.estimate(filled).fill(rows)
    return filled
