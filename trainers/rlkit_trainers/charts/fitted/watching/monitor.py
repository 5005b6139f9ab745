"""A running chart: from rows to alarms, and the variables that drove each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.fitted.parameters import ChartParameters
from rlkit_trainers.charts.fitted.reading.variables import stamp
from rlkit_trainers.charts.policies import Mixture
from rlkit_trainers.charts.rules import Runs
from rlkit_trainers.charts.run_lengths import MEMORY
from rlkit_trainers.charts.statistics.evidence import KINDS

MAX_DRIVERS, MIN_WEIGHT = 5, 0.5
CHUNK = 64  # Rows whose forests are best grown at once, before it is known whether one of them alarms.
_STATE = ("seen", "tested", "level", "past", "errors", "average", "excess", "sums")


@dataclass(frozen=True)
class Alarm:
    """
    Attributes:
        row: counts data rows from 0.
        time: that row's label, if the reference had a column of them.
        statistic: the one that alarmed, with its `value` and its `limit`. Of a mixture, its leading term.
        variables: those that drove it, the strongest first, each with its weight against the strongest.
    """

    row: int
    time: str | None
    statistic: str
    value: float
    limit: float
    variables: dict[str, float]


class Watched(NamedTuple):
    """Of N rows.

    Attributes:
        statistics: [N, control limits], NaN where there are none.
        standard, levels: [N, d], the standardised rows, and where their drift was expected to be.
    """

    statistics: np.ndarray
    alarms: list[Alarm]
    standard: np.ndarray
    levels: np.ndarray


class Monitor:
    """A chart's state. However the rows are split between calls, the results are the same.

    Attributes:
        seen: how many rows it has been fed.
    """

    def __init__(self, chart: ChartParameters) -> None:
        self.chart, width = chart, chart.detector.reference.shape[1]
        self._mixes = isinstance(chart.rule, Mixture)
        self.seen = self.tested = 0
        self.level = chart.drift.start() if chart.drift else np.zeros(0)
        self.past = np.full((chart.forecast.order, width), np.nan)
        self.errors = np.zeros((0, width), np.float32)  # Of the latest rows, alarms or not.
        self._restart()

    def _restart(self) -> None:
        self.average = np.zeros((1, self.errors.shape[1]))
        self.excess = np.zeros((1, 0, len(self.chart.limits.limits)), np.float32)  # Latest, since the start.
        self.sums = self.chart.detector.evidence.start(1) if self._mixes else np.zeros(0)

    def state(self) -> dict[str, np.ndarray]:
        return {name: np.array(getattr(self, name)) for name in _STATE}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name in _STATE:
            setattr(self, name, state[name].item() if name in ("seen", "tested") else state[name].copy())

    def feed(self, rows: np.ndarray, times: np.ndarray | None) -> Watched:
        """Watch the next encoded rows [N, d]."""
        chart = self.chart
        standard = chart.forecast.standardise(rows)
        levels = chart.drift.levels(standard, self.level) if chart.drift else np.zeros(standard.shape)
        errors = chart.forecast.errors(standard - levels, self.past)
        self.past = np.concatenate([self.past, standard - levels])[len(rows) :]
        usable = np.flatnonzero(~np.isnan(errors).all(axis=1))
        statistics, alarms = np.full((len(rows), len(chart.control_limits)), np.nan, np.float32), []
        statistics[usable], found = self._test(chart.detector.whitening.fill(errors[usable]))
        for place, choice, drivers in found:
            row, name = int(usable[place]), [*chart.detector.design.names, *KINDS][choice]
            column = 0 if self._mixes else chart.rule.choices.index(choice)
            value, limit = float(statistics[row, column]), list(chart.control_limits.values())[column]
            time = None if times is None else stamp(times[row])
            alarms.append(Alarm(self.seen + row, time, name, value, limit, drivers))
        self.seen += len(rows)
        return Watched(statistics, alarms, standard, levels)

    def _test(self, latest: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int, dict[str, float]]]]:
        """The statistics of complete errors [N, d]; and each alarm's place, statistic and variables."""
        chart, detector, before = self.chart, self.chart.detector, len(self.errors)
        errors, key = np.concatenate([self.errors, latest]), derive_key("monitor", chart.seed)
        contrasts = detector.contrasts(errors[None], key, skip=before, start=self.tested - before)
        white = detector.whitening(latest[None])

        def advance(part: slice) -> tuple[np.ndarray, Runs]:
            age = self.excess.shape[1]
            found = detector.join(white[:, part], contrasts[:, part], self.average, age)
            excess, evidence = np.concatenate([self.excess, chart.limits.excess(found)], axis=1), None
            if self._mixes:  # It never looks back, so the evidence of earlier rows is left at 0.
                evidence = detector.evidence.of(latest[None, part], self.sums)
                evidence = np.pad(evidence, ((0, 0), (age, 0), (0, 0)))
            rows = errors[None, before + part.start - age : before + part.stop]
            return found[0], Runs.of(excess, rows, evidence)

        statistics, alarms, start = np.empty((len(latest), len(chart.control_limits)), np.float32), [], 0
        while start < len(latest):
            age, earlier = self.excess.shape[1], (self.average.copy(), self.sums.copy())
            found, runs = advance(slice(start, len(latest)))
            floor = np.where(np.arange(runs.excess.shape[1]) >= age, chart.threshold, np.inf)
            scores = chart.rule.scores(runs, floor)[0, age:]
            statistics[start:] = scores[:, None] if self._mixes else found[:, chart.rule.choices]
            if not (scores > chart.threshold).any():
                self.excess = runs.excess[:, -MEMORY:]
                break
            step = int((scores > chart.threshold).argmax())
            choice, end = (
                int(chart.rule.choose(runs, np.array([0]), np.array([age + step]))[0]),
                start + step + 1,
            )
            self.average, self.sums = earlier
            advance(slice(start, end))  # The state at the alarm tells its variables.
            alarms.append((end - 1, choice, self._drivers(choice, errors[: before + end])))
            self._restart()
            start = end
        self.errors, self.tested = errors[-MEMORY:], self.tested + len(latest)
        return statistics, alarms

    def _drivers(self, choice: int, errors: np.ndarray) -> dict[str, float]:
        detector = self.chart.detector
        windows, statistics = detector.design.windows, len(detector.design.names)
        if choice < len(windows):
            weights = _kuiper(detector.reference, errors[-windows[choice] :]) ** 2
        elif choice < statistics:
            white = self.average[0] if choice == len(windows) else detector.whitening(errors[-1])
            weights = detector.whitening.contributions(white)
        else:
            weights = np.log1p(detector.evidence.by_variable(self.sums[0], choice - statistics)) ** 2
        drivers: dict[str, float] = {}
        owners, strongest = self.chart.variables.owners, max(weights.max(), 1e-300)
        for column in np.argsort(-weights, kind="stable"):
            if weights[column] < MIN_WEIGHT * strongest or len(drivers) == MAX_DRIVERS:
                break
            drivers.setdefault(owners[column], round(float(weights[column] / strongest), 3))
        return drivers


def _kuiper(reference: np.ndarray, window: np.ndarray) -> np.ndarray:
    """[d]: Kuiper's distance between each variable's two distributions, which sees location and spread."""
    at_most = (window[:, None] <= window).mean(axis=0) - (reference[:, None] <= window).mean(axis=0)
    below = (window[:, None] < window).mean(axis=0) - (reference[:, None] < window).mean(axis=0)
    return at_most.max(axis=0) - below.min(axis=0)
