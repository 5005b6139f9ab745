"""Incidents, which are alarms that belong together; and their score against known faults."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlkit_trainers.charts.fitted.reading.labels import stretches
from rlkit_trainers.charts.fitted.watching.monitor import MAX_DRIVERS, Alarm

RELATED = 3  # times the gap: how long an incident waits for another alarm from one of its variables.
_MIN_WEIGHT = 0.25


@dataclass(frozen=True)
class Incident:
    """Alarms that belong together.

    Attributes:
        start, end: the rows of its first and last alarm, with their `start_time` and `end_time`.
        alarms: how many it has.
        statistic: the one that alarmed first.
        variables: those that drove it, the strongest first, each with its weight against the strongest.
    """

    start: int
    end: int
    start_time: str | None
    end_time: str | None
    alarms: int
    statistic: str
    variables: dict[str, float]


class Grouping:
    """Joins alarms that are at most `gap` rows apart; or RELATED times that, if they share a variable.

    Attributes:
        incidents: so far. The last may still grow, unless it is among the `ended`.
        ended: how many can grow no more.
        weights: each variable's, summed over the last incident's alarms.
    """

    def __init__(self, gap: int) -> None:
        self.gap, self.ended = gap, 0
        self.incidents: list[Incident] = []
        self.weights: dict[str, float] = {}

    @property
    def open(self) -> Incident | None:
        return self.incidents[-1] if self.ended < len(self.incidents) else None

    def add(self, alarm: Alarm) -> None:
        incident = self.open
        related = incident is not None and next(iter(alarm.variables), None) in incident.variables
        if incident is None or alarm.row - incident.end > self.gap * (RELATED if related else 1):
            self.ended, self.weights = len(self.incidents), {}
            self.incidents.append(Incident(alarm.row, alarm.row, alarm.time, None, 0, alarm.statistic, {}))
        for name, weight in alarm.variables.items():
            self.weights[name] = self.weights.get(name, 0) + weight
        leading = Counter(self.weights).most_common(MAX_DRIVERS)
        shares = {name: round(weight / leading[0][1], 3) for name, weight in leading}
        self.incidents[-1] = replace(
            self.incidents[-1],
            end=alarm.row,
            end_time=alarm.time,
            alarms=self.incidents[-1].alarms + 1,
            variables={name: share for name, share in shares.items() if share >= _MIN_WEIGHT},
        )

    def reach(self, rows: int) -> None:
        """So many rows have been watched."""
        if self.open and rows - self.open.end > RELATED * self.gap:
            self.ended += 1


@dataclass(frozen=True)
class Score:
    """A fault is a stretch of labelled rows. It is found by an alarm within it, or within the gap after it.

    Attributes:
        delay: the mean of the `delays` of the faults that were found.
        delays: for each fault, the rows from its first to that alarm, which is 0 at best; None if missed.
        starts: each fault's first row.
        false_incidents: those with no such alarm. Their rate is for 1,000 of the `normal_rows`.
    """

    faults: int
    found: int
    missed: int
    delay: float | None
    delays: list[int | None]
    starts: list[int]
    false_incidents: int
    normal_rows: int
    false_incidents_per_1000_rows: float | None


def score(
    faulty: np.ndarray, first: int, alarms: Sequence[Alarm], incidents: Sequence[Incident], gap: int
) -> Score:
    """Against the labels `faulty` [N] bool, of the rows from `first` on."""
    rows, (starts, stops) = np.array([alarm.row for alarm in alarms], int), first + stretches(faulty).T
    stops = np.minimum(stops + gap, np.append(starts[1:], np.inf)[: len(starts)])  # An alarm finds one fault.
    next_alarms = np.append(rows, np.inf)[np.searchsorted(rows, starts)]
    delays = [
        int(alarm - start) if alarm < stop else None
        for start, stop, alarm in zip(starts, stops, next_alarms, strict=True)
    ]
    true = rows[rows < np.append(stops, -np.inf)[np.searchsorted(starts, rows, "right") - 1]]
    false = sum(
        bool(np.searchsorted(true, one.start) == np.searchsorted(true, one.end, "right"))
        for one in incidents
        if one.start >= first
    )
    found, normal = [delay for delay in delays if delay is not None], int((~faulty).sum())
    return Score(
        faults=len(delays),
        found=len(found),
        missed=len(delays) - len(found),
        delay=sum(found) / len(found) if found else None,
        delays=delays,
        starts=starts.tolist(),
        false_incidents=false,
        normal_rows=normal,
        false_incidents_per_1000_rows=1000 * false / normal if normal else None,
    )
