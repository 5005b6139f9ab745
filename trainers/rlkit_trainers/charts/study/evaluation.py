"""Run lengths of many charts on the same fresh runs, each chart recalibrated to the same ARL0."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.rules import Highest, Rule
from rlkit_trainers.charts.run_lengths import LEAD, run_lengths
from rlkit_trainers.charts.settings import Design
from rlkit_trainers.charts.statistics.evidence import KINDS
from rlkit_trainers.charts.study.calibration import Calibration, in_control_stream
from rlkit_trainers.charts.study.simulation import Fault, generator

CAP = 10  # times ARL0: the longest that a faulty run is followed.
STATES = ("zero", "steady")


def baselines(design: Design) -> dict[str, Rule]:
    """Each fixed window, the any-window rule, MEWMA and T2."""
    each: dict[str, Rule] = {name: Highest((place,)) for place, name in enumerate(design.names)}
    classical = {name: each.pop(name) for name in design.names[-2:]}
    return each | {"any window": Highest(tuple(range(len(design.windows))))} | classical


@dataclass(frozen=True)
class Lengths:
    """Of R runs. A steady-state run that alarmed before the fault is NaN; a `censored` one is the cap."""

    lengths: np.ndarray
    censored: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        return self.lengths[~np.isnan(self.lengths)]

    @property
    def mean(self) -> float:
        return float(self.kept.mean()) if len(self.kept) else np.nan

    def after(self, lead: int) -> "Lengths":
        """The runs that outlast `lead` rows, counted from there."""
        return Lengths(np.where(self.lengths > lead, self.lengths - lead, np.nan), self.censored)

    @property
    def deviation(self) -> float:
        return float(self.kept.std(ddof=1)) if len(self.kept) > 1 else np.nan

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return self.deviation / max(len(self.kept), 1) ** 0.5


class Trial:
    """Charts with one reference set, and the runs on which they are compared.

    Attributes:
        thresholds: for each rule, the excess of its chosen statistic past which it alarms.
    """

    def __init__(self, calibration: Calibration, rules: Mapping[str, Rule], seed: int) -> None:
        self.calibration, self.rules, self.seed = calibration, rules, seed
        self.thresholds = {
            name: rule.calibrate(calibration.pieces, calibration.arl0) for name, rule in rules.items()
        }
        self._leads: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def in_control(self, runs: int) -> dict[str, Lengths]:
        """About so many zero-state runs of each chart."""
        setting = self.calibration
        stream = in_control_stream(
            setting.process, setting.detector, runs, setting.arl0, "in control", self.seed
        )
        pieces, found = setting.pieces_of(stream), {}
        for name, rule in self.rules.items():
            lengths = run_lengths(rule.scores(pieces, self.thresholds[name]), self.thresholds[name])
            found[name] = Lengths(np.minimum(lengths, len(stream.order)), np.isinf(lengths))
        return found

    def under(
        self, fault: Fault, runs: int, states: tuple[str, ...] = STATES
    ) -> dict[tuple[str, str], Lengths]:
        """For each state and chart. Both states see the same faulty rows, and so share most forests."""
        setting, cap = self.calibration, round(CAP * self.calibration.arl0)
        windows, name = len(setting.detector.design.windows), (fault.kind, str(float(fault.size)), self.seed)
        random, lead = generator("fault", *name), LEAD if "steady" in states else 0
        change = setting.process.change([fault] * runs, random, unseen=True)
        rows, contrasts = self._lead(runs, lead)
        alarms = {(state, chart): np.full(runs, np.inf) for state in states for chart in self.rules}
        going, tested = np.arange(runs), -lead  # The runs in which a chart has yet to alarm.
        while len(going) and tested < cap:
            done = rows.shape[1] - lead
            wanted = np.zeros((len(going), windows + 2), bool)
            for (_, chart), times in alarms.items():
                wanted[np.ix_(np.isinf(times[going]), self.rules[chart].choices)] = True
            steps = min(max(5, done // (4 if wanted[:, :windows].any() else 1)), cap - done)
            rows = np.concatenate(
                [rows, setting.process.rows(len(going), steps, random, change[going])], axis=1
            )
            more = setting.detector.contrasts(rows, derive_key(*name), skip=lead + done, wanted=wanted)
            contrasts = np.concatenate([contrasts, more], axis=1)
            for state in states:
                first = lead if state == "zero" else 0
                seen = setting.runs(rows[:, first:], contrasts[:, first:])
                times = np.arange(first, rows.shape[1]) + 1 - lead
                for chart, rule in self.rules.items():
                    open_steps = np.isinf(alarms[state, chart][going, None]) & (times > tested)
                    threshold = self.thresholds[chart]
                    fired = rule.scores(seen, np.where(open_steps, threshold, np.inf)) > threshold
                    alarms[state, chart][going[fired.any(axis=1)]] = times[fired.argmax(axis=1)][
                        fired.any(axis=1)
                    ]
            unfinished = np.isinf([times[going] for times in alarms.values()]).any(axis=0)
            going, rows, contrasts, tested = (
                going[unfinished],
                rows[unfinished],
                contrasts[unfinished],
                done + steps,
            )
        return {
            key: Lengths(np.where(times > 0, np.minimum(times, cap), np.nan), np.isinf(times))
            for key, times in alarms.items()
        }

    def choices(self, fault: Fault, runs: int, steps: int) -> dict[str, np.ndarray]:
        """For each chart that has a choice, [LEAD + steps, K + kinds]: the share of runs that choose each."""
        setting, random = self.calibration, generator("choices", self.seed)
        change = setting.process.change([fault] * runs, random, unseen=True)
        rows, contrasts = self._lead(runs, LEAD)
        rows = np.concatenate([rows, setting.process.rows(runs, steps, random, change)], axis=1)
        more = setting.detector.contrasts(rows, derive_key("choices", self.seed), skip=LEAD)
        seen, shares = setting.runs(rows, np.concatenate([contrasts, more], axis=1)), {}
        for name, rule in self.rules.items():
            if len(rule.choices) > 1:
                run, step = np.nonzero((seen.excess[..., rule.choices] > -np.inf).any(axis=2))
                shares[name] = np.zeros((seen.excess.shape[1], seen.excess.shape[2] + len(KINDS)))
                np.add.at(shares[name], (step, rule.choose(seen, run, step)), 1 / runs)
        return shares

    def _lead(self, runs: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """In-control rows and their contrasts. All faults follow the same, so the same runs are dropped."""
        if len(self._leads.get(steps, [()])[0]) < runs:
            rows = self.calibration.process.rows(runs, steps, generator("lead", self.seed))
            self._leads[steps] = (
                rows,
                self.calibration.detector.contrasts(rows, derive_key("lead", self.seed)),
            )
        rows, contrasts = self._leads[steps]
        return rows[:runs], contrasts[:runs]
