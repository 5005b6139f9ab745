"""Every chart of a study on more runs than the study takes, and on a second process.

    rlkit-data chart study -o build/bench/study --learner all --learner d3rlpy:cql
    python -m benchmarks.charts.cases build/bench/study

The policies learnt on the Gaussian process. On the two-mode one they are only recalibrated.
"""

import argparse
from pathlib import Path

from benchmarks.reporting import row, table
from rlkit_trainers.charts import Process, calibrate, load_rule
from rlkit_trainers.charts.study.calibration import load_calibration
from rlkit_trainers.charts.study.evaluation import STATES, Trial, baselines
from rlkit_trainers.charts.study.results import AVERAGED, EARLY, OTHER_FAULTS, averaged
from rlkit_trainers.charts.study.simulation import Fault

SEED = 1  # The study has 0.


def trial_of(calibration, study):
    design, variables = calibration.detector.design, calibration.process.variables
    learned = {path.name: load_rule(path, design, variables) for path in sorted(study.glob("policies/*"))}
    return Trial(calibration, baselines(design) | learned, SEED)


def zero_state(found):
    return {chart: lengths for (state, chart), lengths in found.items() if state == "zero"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--runs", type=int, default=600, help="for each fault")
    parser.add_argument("--in-control-runs", type=int, default=3000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    runs, study = options.runs, options.study

    trial = trial_of(load_calibration(study / "limits", options.workers), study)
    columns = {"ARL0": trial.in_control(options.in_control_runs)}
    shifts = {fault: trial.under(fault, runs) for fault in AVERAGED}
    for state in STATES:
        columns[f"five shifts, {state}"] = {chart: averaged(shifts, state, chart) for chart in trial.rules}
    columns["mean + 1"] = zero_state(shifts[Fault("I", 1)])
    for name in ("sd_times_2", "stuck_sensor"):
        columns[name.replace("_", " ")] = zero_state(trial.under(OTHER_FAULTS[name], runs, ("zero",)))
    limits = calibrate(
        study / "two-mode", runs=runs, process=Process("two-mode"), seed=SEED, workers=options.workers
    )
    columns["two-mode turns normal"] = zero_state(
        trial_of(limits, study).under(Fault("shape"), runs, ("zero",))
    )

    table("chart", *columns, f"false alarm within {EARLY} rows")
    for chart in trial.rules:
        cells = [f"{column[chart].mean:.1f} ({column[chart].error:.1f})" for column in columns.values()]
        row(chart, *cells, f"{(columns['ARL0'][chart].kept <= EARLY).mean():.0%}")


if __name__ == "__main__":
    main()
