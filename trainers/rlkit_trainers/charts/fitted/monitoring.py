"""Following a stream of rows with a chart: its alarms, and the variables that drove each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rlkit_data.progress import progress_bar
from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.fitted.parameters import ChartParameters
from rlkit_trainers.charts.fitted.variables import as_text
from rlkit_trainers.charts.rules import Runs
from rlkit_trainers.charts.run_lengths import MEMORY

MAX_DRIVERS, MIN_WEIGHT = 5, 0.5
_CHUNK = 64  # Rows whose forests are grown at once, before it is known whether one of them alarms.


@dataclass(frozen=True)
class Alarm:
    """
    Attributes:
        row: counts data rows from 0.
        time: that row's label, if the reference had a column of them.
        statistic: the one that alarmed, with its `value` and its `limit`.
        variables: those that drove it, the strongest first, each with its weight against the strongest.
    """

    row: int
    time: str | None
    statistic: str
    value: float
    limit: float
    variables: dict[str, float]


class Monitor:
    """A chart's state. However the rows are split between calls, the results are the same."""

    def __init__(self, chart: ChartParameters) -> None:
        self.chart, width = chart, chart.detector.reference.shape[1]
        self._seen = self._tested = 0
        self._past = np.full((chart.forecast.order, width), np.nan)
        self._errors = np.zeros((0, width), np.float32)  # Of the latest rows, alarms or not.
        self._restart()

    def _restart(self) -> None:
        self._average = np.zeros((1, self._errors.shape[1]))
        self._excess = np.zeros((1, 0, len(self.chart.limits.limits)), np.float32)  # Latest, since the start.

    def feed(self, rows: np.ndarray, times: np.ndarray | None) -> tuple[np.ndarray, list[Alarm]]:
        """The statistics [N, K] of encoded rows, NaN where there are none, and their alarms."""
        chart, detector = self.chart, self.chart.detector
        standard = chart.forecast.standardise(rows)
        errors = chart.forecast.errors(standard, self._past)
        self._past = np.concatenate([self._past, standard])[len(rows) :]
        usable, before = np.flatnonzero(~np.isnan(errors).all(axis=1)), len(self._errors)
        errors = np.concatenate([self._errors, detector.whitening.fill(errors[usable])])
        key = derive_key("monitor", chart.seed)
        contrasts = detector.contrasts(errors[None], key, skip=before, start=self._tested - before)
        white = detector.whitening(errors[None, before:])

        statistics, alarms, start = np.full((len(rows), len(chart.limits.limits)), np.nan, np.float32), [], 0
        while start < len(usable):
            age, average = self._excess.shape[1], self._average.copy()
            found = detector.join(white[:, start:], contrasts[:, start:], self._average, age)
            statistics[usable[start:]] = found[0]
            excess = np.concatenate([self._excess, chart.limits.excess(found)], axis=1)
            runs = Runs.of(excess, errors[None, before + start - age :])
            floor = np.where(np.arange(excess.shape[1]) >= age, chart.threshold, np.inf)
            fired = np.flatnonzero(chart.rule.scores(runs, floor)[0] > chart.threshold)
            if not len(fired):
                self._excess = excess[:, -MEMORY:]
                break
            choice = int(chart.rule.choose(runs, np.array([0]), fired[:1])[0])
            end = start + fired[0] - age + 1
            detector.join(white[:, start:end], contrasts[:, start:end], average)  # MEWMA's, at the alarm.
            row, name = int(usable[end - 1]), detector.design.names[choice]
            time = None if times is None or str(times[row]) in ("None", "nan") else as_text(times[row])
            drivers = self._drivers(choice, errors[: before + end], average[0])
            value, limit = float(statistics[row, choice]), chart.control_limits[name]
            alarms.append(Alarm(self._seen + row, time, name, value, limit, drivers))
            self._restart()
            start = end
        self._errors = errors[-MEMORY:]
        self._seen += len(rows)
        self._tested += len(usable)
        return statistics, alarms

    def _drivers(self, choice: int, errors: np.ndarray, average: np.ndarray) -> dict[str, float]:
        detector = self.chart.detector
        windows = detector.design.windows
        if choice < len(windows):
            weights = _kuiper(detector.reference, errors[-windows[choice] :]) ** 2
        else:
            white = average if choice == len(windows) else detector.whitening(errors[-1])
            weights = detector.whitening.contributions(white)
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


class Monitoring:
    """What a chart finds in some rows. It reads only as far as needed: `first_alarm` stops at that alarm.

    Attributes:
        notes: on how the rows were read.
        warnings: on what was guessed in reading them.
    """

    def __init__(
        self,
        monitor: Monitor,
        parts: Iterator[tuple[np.ndarray, np.ndarray | None]],
        rows: int,
        notes: list[str],
        warnings: Sequence[str] = (),
    ) -> None:
        self.chart, self.num_rows, self.notes = monitor.chart, rows, notes
        self.warnings = list(warnings)
        self._alarms: list[Alarm] = []
        self._statistics = [np.zeros((0, len(self.chart.limits.limits)), np.float32)]
        self._failure: BaseException | None = None
        self._missing = 0
        self._steps = self._follow(monitor, parts)
        self._advance(lambda: bool(self._statistics[1:]))  # So that unsuitable rows are refused at once.

    @property
    def first_alarm(self) -> int | None:
        """The row of the first alarm, counting from 0."""
        self._advance(lambda: bool(self._alarms))
        return self._alarms[0].row if self._alarms else None

    @property
    def alarms(self) -> list[Alarm]:
        self._advance(lambda: False)
        return self._alarms

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        """[N] for each statistic that can alarm; NaN where it has too few rows since the last start."""
        self._advance(lambda: False)
        found, names = np.concatenate(self._statistics), self.chart.detector.design.names
        return {names[choice]: found[:, choice] for choice in self.chart.rule.choices}

    @property
    def incomplete_rows(self) -> int:
        """How many rows have a missing cell."""
        self._advance(lambda: False)
        return self._missing

    def _follow(
        self, monitor: Monitor, parts: Iterator[tuple[np.ndarray, np.ndarray | None]]
    ) -> Iterator[int]:
        for rows, times in parts:
            self._missing += int(np.isnan(rows).any(axis=1).sum())
            for first in range(0, len(rows), _CHUNK):
                chunk = slice(first, first + _CHUNK)
                statistics, alarms = monitor.feed(rows[chunk], None if times is None else times[chunk])
                self._statistics.append(statistics)
                self._alarms += alarms
                yield len(statistics)

    def _advance(self, enough: Callable[[], bool]) -> None:
        if self._failure:  # A generator that has failed would pass for one that has ended.
            raise self._failure
        with progress_bar(self.num_rows - sum(map(len, self._statistics)), "monitor", "row") as bar:
            try:
                while not enough() and (rows := next(self._steps, None)) is not None:
                    bar.update(rows)
            except BaseException as error:
                self._failure = error
                raise
