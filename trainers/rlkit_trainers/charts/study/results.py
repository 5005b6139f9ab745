"""`evaluate`: compare learned policies with fixed and classical charts, in tables and pictures."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rlkit_data.delimited import write_csv
from rlkit_data.errors import SettingError
from rlkit_data.progress import progress_bar
from rlkit_data.system.atomic import atomic_output
from rlkit_trainers.charts.pictures import study as pictures
from rlkit_trainers.charts.policies import load_rule
from rlkit_trainers.charts.run_lengths import LEAD, steady_lead
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import Effort
from rlkit_trainers.charts.statistics.evidence import KINDS
from rlkit_trainers.charts.study.calibration import Calibration, load_calibration
from rlkit_trainers.charts.study.evaluation import STATES, Lengths, Trial, baselines
from rlkit_trainers.charts.study.simulation import SIZES, Fault
from rlkit_trainers.config import check_range

AVERAGED = tuple(Fault("I", size) for size in (0.25, 1, 2, 5, 9))
OTHER_FAULTS = {
    "sd_times_2": Fault("spread", 2),
    "stuck_sensor": Fault("spread", 0.1),
    "shape": Fault("shape"),
}
EARLY = 20  # rows. False alarms this early can buy a short zero-state delay, so they are reported.
_WATCHED = Fault("I", 2)  # The fault under which the choices over time are drawn.

_Found = Mapping[tuple[str, str], Lengths]


@dataclass(frozen=True)
class Results:
    """The tables that `evaluate` wrote as CSV files of the same names.

    Attributes:
        summary: a row for each chart.
        arl0: a row for each chart.
        arl1: a row for each fault, state and chart.
        choices: for each chart that chooses, row and statistic, the share of runs that tested it.
    """

    summary: pl.DataFrame
    arl0: pl.DataFrame
    arl1: pl.DataFrame
    choices: pl.DataFrame


def evaluate(
    limits: Location | Calibration,
    policies: Sequence[Location],
    output: Location,
    *,
    in_control_runs: int = Effort.in_control_runs,
    shifted_runs: int = Effort.shifted_runs,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
) -> Results:
    """Recalibrate each policy to the limits' ARL0, and measure all charts on the same fresh runs."""
    check_range("in_control_runs", in_control_runs, 10, 100_000)
    check_range("shifted_runs", shifted_runs, 2, 10_000)
    ChartFolder(output, "results").check_replaceable(overwrite)
    calibration = load_calibration(limits, workers)
    design, rules = calibration.detector.design, baselines(calibration.detector.design)
    for policy in policies:
        if (name := Path(policy).resolve().name) in rules:
            raise SettingError(f"Two charts are named {name!r}. Rename the folder {os.fspath(policy)}.")
        rules[name] = load_rule(policy, design, calibration.process.variables)
    with atomic_output(output, overwrite=overwrite) as draft:
        trial = Trial(calibration, rules, seed)
        in_control, found = trial.in_control(in_control_runs), {}
        faults = [*(Fault("I", size) for size in SIZES), *(Fault("II", size) for size in SIZES if size > 1)]
        with progress_bar(len(faults) + len(OTHER_FAULTS), "faults", "fault") as bar:
            for fault in [*faults, *OTHER_FAULTS.values()]:
                found[fault] = trial.under(fault, shifted_runs)
                bar.update()
        # In one variable, the two scenarios are the same.
        found |= {Fault("II", size): found[Fault("I", size)] for size in SIZES if size <= 1}
        results = Results(
            _summary(trial, in_control, found),
            _arl0_table(trial, in_control),
            _arl1_table(found),
            _choices_table(trial.choices(_WATCHED, min(shifted_runs, 100), 30), [*design.names, *KINDS]),
        )
        names = [Path(policy).resolve().name for policy in policies]
        settings = {"limits": calibration.settings, "policies": names, "seed": seed}
        ChartFolder(draft, "results").save(settings | {"lead": LEAD, "thresholds": trial.thresholds})
        for name, table in vars(results).items():
            write_csv(table.with_columns(pl.col(pl.Float64).round(4).fill_nan(None)), draft / f"{name}.csv")
        (draft / "arl.png").write_bytes(pictures.draw_run_lengths(results.arl1))
        if len(results.choices):
            (draft / "choices.png").write_bytes(pictures.draw_choices(results.choices))
    return results


def averaged(found: Mapping[Fault, _Found], state: str, chart: str) -> Lengths:
    """Each run's mean length over the five `AVERAGED` shifts."""
    each = [found[fault][state, chart] for fault in AVERAGED]
    return Lengths(
        np.mean([one.lengths for one in each], axis=0), np.any([one.censored for one in each], axis=0)
    )


def _figures(lengths: Lengths) -> dict[str, Any]:
    return {
        "arl": lengths.mean,
        "standard_error": lengths.error,
        "standard_deviation": lengths.deviation,
        "runs": len(lengths.kept),
        "censored": int(lengths.censored.sum()),
    }


def _arl0_table(trial: Trial, in_control: Mapping[str, Lengths]) -> pl.DataFrame:
    return pl.DataFrame(
        {"chart": chart, "threshold": trial.thresholds[chart], **_figures(lengths)}
        | {"median": np.median(lengths.kept), f"share_within_{EARLY}_rows": np.mean(lengths.kept <= EARLY)}
        for chart, lengths in in_control.items()
    )


def _arl1_table(found: Mapping[Fault, _Found]) -> pl.DataFrame:
    return pl.DataFrame(
        {"fault": fault.kind, "size": float(fault.size), "state": state, "chart": chart, **_figures(lengths)}
        | {"dropped": len(lengths.lengths) - len(lengths.kept)}
        for fault, cells in found.items()
        for (state, chart), lengths in cells.items()
    ).sort("fault", "size", maintain_order=True)


def _summary(trial: Trial, in_control: Mapping[str, Lengths], found: Mapping[Fault, _Found]) -> pl.DataFrame:
    windows = trial.calibration.detector.design.names[:-2]
    best = min((averaged(found, "zero", window) for window in windows), key=lambda lengths: lengths.mean)
    rows = []
    for chart in trial.rules:
        means = {f"{state}_state_arl1": averaged(found, state, chart) for state in STATES}
        paired = Lengths(means["zero_state_arl1"].lengths - best.lengths, best.censored)
        others = {name: found[fault]["zero", chart] for name, fault in OTHER_FAULTS.items()}
        others |= {
            f"steady_state_{name}": found[fault]["steady", chart] for name, fault in OTHER_FAULTS.items()
        }
        others["steady_state_arl0"] = in_control[chart].after(steady_lead(trial.calibration.arl0))
        row: dict[str, Any] = {"chart": chart}
        for name, lengths in {
            "arl0": in_control[chart],
            **means,
            "less_best_window": paired,
            **others,
        }.items():
            row |= {name: lengths.mean, f"{name}_error": lengths.error}
        rows.append(row)
    return pl.DataFrame(rows)


def _choices_table(shares: Mapping[str, np.ndarray], names: Sequence[str]) -> pl.DataFrame:
    rows = [
        (chart, step + 1 - LEAD, names[column], found[step, column])
        for chart, found in shares.items()
        for column in np.flatnonzero(found.any(axis=0)).tolist()
        for step in range(len(found))
    ]
    schema = {"chart": pl.String, "rows_since_fault": pl.Int64, "statistic": pl.String, "share": pl.Float64}
    return pl.DataFrame(rows, pl.Schema(schema), orient="row")
