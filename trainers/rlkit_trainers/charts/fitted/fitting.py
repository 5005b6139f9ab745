"""`fit_chart`: a calibrated chart from in-control rows alone, and a test of its promise."""

import warnings
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.errors import SettingError
from rlkit_data.system.wording import counted, some
from rlkit_trainers.charts.fitted.calibrating import SHARES, Baseline, Calibrated, calibrate
from rlkit_trainers.charts.fitted.chart import Chart
from rlkit_trainers.charts.fitted.dependence import lag_one
from rlkit_trainers.charts.fitted.promise import Promise, doubts, split_in_time
from rlkit_trainers.charts.fitted.reading.labels import open_labels
from rlkit_trainers.charts.fitted.reading.sources import open_source
from rlkit_trainers.charts.fitted.reference import Reference, read_reference
from rlkit_trainers.charts.policies import load_rule, policy_design
from rlkit_trainers.charts.rules import Rule
from rlkit_trainers.charts.run_lengths import MAX_STREAM
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import CHARTS, Design, check_arl0
from rlkit_trainers.config import check_choice, check_range


class ReferenceWarning(UserWarning):
    """The reference cannot support its ARL0, is autocorrelated, has wild values, or was read by a guess."""


def fit_chart(
    reference: Any,
    output: Location | None = None,
    *,
    arl0: float = 200,
    chart: str = "combined",
    design: Design | None = None,
    policy: Location | None = None,
    ignore: Collection[str] = (),
    runs: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    labels: str | None = None,
    normal: str | None = None,
    drift: bool = True,
) -> Chart:
    """Fit a chart whose mean run length to a false alarm is `arl0`, and save it if given a folder.

    Args:
        reference: in-control rows in their order of time: a file, a data frame, a mapping or an array.
        chart: combined, forest, mewma or t2.
        design: by default a balanced forest on a window of 15 rows, or what `policy` learnt from.
        policy: a folder that `train` wrote. It then chooses the statistic to test.
        ignore: columns that are not to be watched.
        runs: resampled in-control runs to calibrate on. By default 300, and fewer where they are slow.
        encoding, decimal: of a file, as for `rlkit_data.delimited.open_table`.
        labels, normal: a column that marks faults to leave out, and its label of normal rows.
        drift: whether to follow the level of variables that drift.
    """
    check_arl0(arl0)
    design = design_of(chart, design, policy)
    if output is not None:
        ChartFolder(output, "chart").check_replaceable(overwrite)
    source = open_source(reference, encoding, decimal)
    fitting = Fitting(
        read_reference(source, ignore, open_labels(source, labels, normal)), arl0, drift, runs, seed, workers
    )
    if policy is None:
        fitted = fitting.fit(design, chart)
    else:
        fitted = fitting.fit(design, load_rule(policy, design, len(fitting.reference.numeric)))
        fitted = replace(fitted, policy=Path(policy).expanduser())
    if output is not None:
        fitted.save(output, overwrite=overwrite)
    return fitted


@dataclass(frozen=True)
class Fitting:
    """A reference with the settings that every chart fitted to it shares. They are those of `fit_chart`."""

    reference: Reference
    arl0: float
    drift: bool
    runs: int | None
    seed: int
    workers: int | None

    def __post_init__(self) -> None:
        if self.runs is not None:
            check_range("runs", self.runs, 10, int(MAX_STREAM / self.arl0))

    @cached_property
    def earlier(self) -> Baseline:
        """Of the rows before those that test the promise."""
        return self._baseline(split_in_time(self.reference.rows, self.arl0)[0])

    def runs_of(self, design: Design) -> int:
        if self.runs is not None:
            return self.runs
        if not design.windows:
            return min(1000, int(MAX_STREAM / 4 / self.arl0))
        width = len(self.reference.numeric)
        return round(max(50, 300 * min(1, 500 / self.arl0) * min(1, 20 / width) ** 0.25))

    def fit(self, design: Design, rule: str | Rule) -> Chart:
        """Test the earlier rows' chart on the later ones, and then fit it to all. `rule` may be a name."""
        reference, runs = self.reference, self.runs_of(design)
        baseline = self._baseline(reference.rows)
        trial = self._calibrate(self.earlier, design, rule, max(runs // 2, 10), "trial")
        promise = Promise.test(
            self._chart(self.earlier, trial, {}), split_in_time(reference.rows, self.arl0)[1]
        )
        calibrated = self._calibrate(baseline, design, rule, runs, "calibrate")

        doubted = doubts(reference, baseline, calibrated, promise, self.arl0)
        cautions = [*reference.warnings, *doubted]
        if baseline.lag or baseline.forecast.order:
            cautions.append(_autocorrelation_warning(reference, baseline, self.arl0))
        for caution in cautions:
            warnings.warn(caution, ReferenceWarning, stacklevel=3)
        spans = _spans(reference, baseline)
        report = {
            "chart": rule if isinstance(rule, str) else "policy",
            "arl0": self.arl0,
            "rows": reference.num_rows,
            "reference_rows": len(baseline.reference),
            "calibration_rows": len(baseline.others),
            "block": baseline.block(self.arl0),
            "held_out": asdict(promise) | {"interval": list(promise.interval)},
            "supported": not doubted,
            "drift": spans,
            "notes": [*_drift_notes(spans), *reference.notes],
            "warnings": [text.replace(reference.label, Path(reference.label).name) for text in cautions],
        }
        return self._chart(baseline, calibrated, report)

    def _baseline(self, rows: np.ndarray) -> Baseline:
        return Baseline.fit(rows, self.reference.numeric & self.drift, self.reference.label)

    def _calibrate(
        self, baseline: Baseline, design: Design, rule: str | Rule, runs: int, label: str
    ) -> Calibrated:
        return calibrate(
            baseline,
            design,
            rule,
            arl0=self.arl0,
            runs=runs,
            seed=self.seed,
            workers=self.workers,
            label=label,
        )

    def _chart(self, baseline: Baseline, calibrated: Calibrated, report: dict[str, Any]) -> Chart:
        parts = calibrated.detector, calibrated.limits, calibrated.rule, calibrated.threshold
        return Chart(
            self.reference.variables, baseline.forecast, *parts, self.seed, report, None, baseline.drift
        )


def default_design(policy: Location | None) -> Design:
    return Design(windows=(15,)) if policy is None else policy_design(policy)


def design_of(chart: str, design: Design | None, policy: Location | None) -> Design:
    check_choice("chart", chart, CHARTS)
    if policy is not None and chart != "combined":
        raise SettingError(
            f"A policy chooses among the statistics that it learnt from. Leave out the chart {chart}."
        )
    design = design or default_design(policy)
    if SHARES[chart][0] and not design.windows:
        raise SettingError(f"The {chart} chart needs a window.")
    return design if SHARES[chart][0] else replace(design, windows=())


def _spans(reference: Reference, baseline: Baseline) -> dict[str, int]:
    """For each variable that is followed, the rows over which its level is averaged."""
    gains = baseline.drift.gains if baseline.drift else ()
    return {
        name: round(1 / gain) for name, gain in zip(reference.variables.owners, gains, strict=False) if gain
    }


def _drift_notes(spans: dict[str, int]) -> list[str]:
    if not spans:
        return []
    followed = some([f"{name!r} (over {span} rows)" for name, span in spans.items()])
    return [
        f"The chart follows the drift of {followed}. "
        "That hides a fault of theirs that creeps in more slowly, and a small step after about so many rows. "
        "--no-drift holds their levels fixed"
    ]


def _autocorrelation_warning(reference: Reference, baseline: Baseline, arl0: float) -> str:
    forecast = baseline.forecast
    found = lag_one(forecast.standardise(reference.rows))
    worst = int(np.abs(found).argmax())
    watched = f"watches the errors of a forecast from the last {counted(forecast.order, 'row')}, and "
    return (
        f"{reference.label} is autocorrelated (at lag 1, up to {found[worst]:.2f} in "
        f"{reference.variables.owners[worst]!r}). The chart {watched if forecast.order else ''}was "
        f"calibrated in blocks of {baseline.block(arl0)} rows. Its true ARL0 is less certain than with "
        "independent rows."
    )
