"""What a chart finds in a stream of rows, read only as far as is asked for."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from rlkit_data.progress import progress_bar
from rlkit_trainers.charts.fitted.parameters import ChartParameters
from rlkit_trainers.charts.fitted.reading.labels import Labels
from rlkit_trainers.charts.fitted.reading.sources import Source
from rlkit_trainers.charts.fitted.reading.variables import Part
from rlkit_trainers.charts.fitted.watching.incidents import Grouping, Incident, Score, score
from rlkit_trainers.charts.fitted.watching.monitor import CHUNK, Alarm, Monitor
from rlkit_trainers.charts.fitted.watching.state import restore_state, save_state
from rlkit_trainers.charts.fitted.watching.trace import Points, Trace
from rlkit_trainers.charts.saved import Location


class Monitoring:
    """What a chart finds in some rows. It reads only as far as needed: `first_alarm` stops at that alarm.

    Attributes:
        first_row: the number of the first, which is 0 unless the chart goes on from a saved state.
        saved_rows: how many the state in the file has seen.
    """

    def __init__(
        self, chart: ChartParameters, source: Source, labels: Labels | None, gap: int, state: Location | None
    ) -> None:
        self.chart, self._source, self._labels = chart, source, labels
        self._monitor, self._grouping = Monitor(chart), Grouping(gap)
        if state is not None and Path(state).expanduser().exists():
            restore_state(Path(state).expanduser(), self._monitor, self._grouping)
        self.first_row = self.saved_rows = self._monitor.seen
        self._alarms: list[Alarm] = []
        self._statistics, self._faulty = bytearray(), bytearray()  # A feed adds a row at a time, for months.
        self._trace = Trace(len(chart.variables.owners))
        self._failure: BaseException | None = None
        self._missing = 0
        parts, self._notes = chart.variables.read(source, labels.name if labels else None)
        self._steps = self._watch(parts)
        if source.num_rows is not None:
            self._advance(lambda: bool(self._statistics))  # So that unsuitable rows are refused at once.

    @property
    def notes(self) -> list[str]:
        """On how the rows so far were read."""
        return [*self._source.notes, *self._notes]

    @property
    def warnings(self) -> list[str]:
        """On what was guessed in reading them."""
        if self._labels is None or self._labels.name not in self.chart.variables.levels:
            return list(self._source.warnings)
        return [
            *self._source.warnings,
            f"The chart was fitted to watch the label {self._labels.name!r}, which is now hidden from it. "
            f"Fit it with --labels {self._labels.name!r}.",
        ]

    @property
    def num_rows(self) -> int:
        if self._source.num_rows is not None:
            return self._source.num_rows
        self._advance()
        return self._monitor.seen - self.first_row

    @property
    def first_alarm(self) -> int | None:
        """The row of the first alarm, counting from 0."""
        self._advance(lambda: bool(self._alarms))
        return self._alarms[0].row if self._alarms else None

    @property
    def alarms(self) -> list[Alarm]:
        self._advance()
        return self._alarms

    @property
    def incidents(self) -> list[Incident]:
        """The alarms in groups. The first may have begun before the state was saved."""
        self._advance()
        return self._grouping.incidents

    @property
    def faulty(self) -> np.ndarray | None:
        """[N] bool, the rows that are labelled as faults, if there are labels."""
        self._advance()
        return np.frombuffer(bytes(self._faulty), bool) if self._labels else None

    @property
    def score(self) -> Score | None:
        """Against the labels, if there are any."""
        if (faulty := self.faulty) is None:
            return None
        return score(faulty, self.first_row, self.alarms, self.incidents, self._grouping.gap)

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        """[N] for each statistic that can alarm; NaN where it has too few rows since the last start."""
        self._advance()
        names = list(self.chart.control_limits)
        found = np.frombuffer(self._statistics.copy(), np.float32).reshape(-1, len(names))
        return dict(zip(names, found.T, strict=True))

    @property
    def incomplete_rows(self) -> int:
        """How many rows have a missing cell."""
        self._advance()
        return self._missing

    def points(self) -> Points:
        """The measurements, thinned out for a picture."""
        self._advance()
        return self._trace.points()

    def follow(self, state: Location | None = None) -> Iterator[tuple[str, Incident]]:
        """("begins", incident) at each one's first alarm, and ("ends", incident) once it can grow no more.

        Args:
            state: a file to keep the state in, whenever all rows that have come are watched.
        """
        grouping, ended = self._grouping, 0
        begun = sum(incident.start < self.first_row for incident in grouping.incidents)
        caught_up: bool | None = False
        while caught_up is not None:
            caught_up = self._step()
            while ended < grouping.ended or begun < len(grouping.incidents):
                if ended < begun:
                    yield "ends", grouping.incidents[ended]
                    ended += 1
                else:
                    yield "begins", grouping.incidents[begun]
                    begun += 1
            if caught_up and state is not None:
                self._save(state)

    def stop(self) -> None:
        """Take the rows so far for all that there are, as after Ctrl-C while following a feed."""
        self._steps, self._failure = iter(()), None

    def save_state(self, path: Location) -> None:
        """Write the state after the last row, for `Chart.monitor` to go on from."""
        self._advance()
        self._save(path)

    def _save(self, path: Location) -> None:
        save_state(Path(path).expanduser(), self._monitor, self._grouping)
        self.saved_rows = self._monitor.seen

    def _watch(self, parts: Iterator[Part]) -> Iterator[bool]:
        """Watches a chunk at each step, and tells whether it was the last of its part."""
        for rows, times, labels, incomplete in parts:
            self._missing += incomplete
            if self._labels and labels is not None:
                self._faulty += self._labels.faulty(labels).tobytes()
            for first in range(0, len(rows), CHUNK):
                chunk, row = slice(first, first + CHUNK), self._monitor.seen
                stamps = None if times is None else times[chunk]
                watched = self._monitor.feed(rows[chunk], stamps)
                self._statistics += watched.statistics.tobytes()
                self._trace.add(row, stamps, watched.standard, watched.levels)
                self._alarms += watched.alarms
                for alarm in watched.alarms:
                    self._grouping.add(alarm)
                self._grouping.reach(self._monitor.seen)
                yield chunk.stop >= len(rows)
        if self._labels:
            self._notes += self._labels.conclude()

    def _step(self) -> bool | None:
        if self._failure:  # A generator that has failed would pass for one that has ended.
            raise self._failure
        try:
            return next(self._steps, None)
        except BaseException as error:
            self._failure = error
            raise

    def _advance(self, enough: Callable[[], bool] = lambda: False) -> None:
        if self._failure:
            raise self._failure
        start, total = self._monitor.seen, self._source.num_rows
        with progress_bar(total and total + self.first_row - start, "monitor", "row") as bar:
            while not enough() and self._step() is not None:
                bar.update(self._monitor.seen - start - bar.n)
