"""A learnt policy beside the fixed charts, on the same fresh simulation and at the same steady-state ARL0."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rlkit_data.progress import progress_bar
from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.fitted.calibrating import false_alarm_shares
from rlkit_trainers.charts.rules import Highest, Rule, Runs
from rlkit_trainers.charts.run_lengths import (
    Limits,
    Stream,
    find_limit,
    mean_length,
    run_lengths,
    steady_lead,
)
from rlkit_trainers.charts.settings import Design
from rlkit_trainers.charts.statistics.detector import Detector
from rlkit_trainers.charts.study.plant.faults import Plant
from rlkit_trainers.charts.study.simulation import generator

HORIZON = 80  # Rows for which a fault is followed. One that is not found by then counts as so long.


class Entrant(NamedTuple):
    """A chart in the contest, and the `design` and `chart` that `Fitting.fit` would make it with."""

    limits: Limits
    rule: Rule
    design: Design
    chart: str | Rule


def fixed_charts(design: Design, statistics: np.ndarray, limits: Limits, arl0: float) -> dict[str, Entrant]:
    """Each window, MEWMA, T2, and the default chart, which combines those two with the longest window."""
    kinds = [*(("forest", (window,)) for window in design.windows), ("mewma", ()), ("t2", ())]
    entrants = {
        name: Entrant(limits, Highest((place,)), replace(design, windows=windows), chart)
        for place, (name, (chart, windows)) in enumerate(zip(design.names, kinds, strict=True))
    }
    longest, count = replace(design, windows=design.windows[-1:]), len(design.names)
    shares = np.append(np.ones(count - 3), false_alarm_shares("combined", longest))
    rule = Highest(tuple(range(count - 3, count)))
    return entrants | {"combined": Entrant(Limits.find(statistics, arl0 / shares), rule, longest, "combined")}


class Contest:
    """Each entrant's threshold is set on `stream`."""

    def __init__(self, detector: Detector, entrants: dict[str, Entrant], stream: Stream, arl0: float) -> None:
        self._detector, self._entrants, self._lead = detector, entrants, steady_lead(arl0)
        self._thresholds = {
            name: find_limit(scores, arl0, lead=self._lead) for name, scores in self._pieces(stream).items()
        }

    def results(self, fresh: Stream, plant: Plant, runs: int, seed: int) -> dict[str, dict[str, Any]]:
        """For each entrant, its `arl0` on `fresh`, its `delays` for each kind of fault, and their `mean`."""
        with progress_bar(len(plant.shares), "check", "fault") as bar:
            delays = {}
            for kind in plant.shares:
                delays[kind] = self._delays(plant, kind, runs, seed)
                bar.update()
        results = {}
        for name, scores in self._pieces(fresh).items():
            lengths = np.minimum(run_lengths(scores, self._thresholds[name]), len(fresh.order))
            each = {kind: found[name] for kind, found in delays.items()}
            results[name] = {
                "arl0": mean_length(lengths, self._lead),
                "delays": each,
                "mean": sum(plant.shares[kind] * delay for kind, delay in each.items()),
            }
        return results

    def _delays(self, plant: Plant, kind: str, runs: int, seed: int) -> dict[str, float]:
        """The mean rows to the alarm, of the runs that have none before the fault."""
        random, detector, lead = generator("check", kind, seed), self._detector, self._lead
        rows = np.array([plant.normal(lead + HORIZON, random) for _ in range(runs)])
        for run in rows:
            plant.spoil(run[lead:], kind, random)
        statistics = detector.statistics(rows, detector.contrasts(rows, derive_key("check", kind, seed)))
        delays = {}
        for name, scores in self._scores(Runs.of(statistics, rows, detector.evidence.of(rows))).items():
            alarms = scores > self._thresholds[name]
            alarms = alarms[~alarms[:, :lead].any(axis=1), lead:]
            lengths = np.where(alarms.any(axis=1), alarms.argmax(axis=1) + 1, HORIZON)
            delays[name] = float(lengths.mean()) if len(lengths) else HORIZON
        return delays

    def _pieces(self, stream: Stream) -> dict[str, np.ndarray]:
        statistics, order = stream.statistics(self._detector), stream.order[stream.pieces]
        return self._scores(Runs(statistics, stream.pool, order, stream.evidence(self._detector)))

    def _scores(self, raw: Runs) -> dict[str, np.ndarray]:
        """In place of an excess, `raw` holds the statistics themselves, as the entrants' limits differ."""
        return {
            name: entrant.rule.scores(replace(raw, excess=entrant.limits.excess(raw.excess)))
            for name, entrant in self._entrants.items()
        }
