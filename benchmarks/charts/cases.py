"""Zero-state run lengths of the study's boosted policies, on more runs than it takes and on a second process.

    rlkit-data chart study -o build/bench/study
    python -m benchmarks.charts.cases build/bench/study

The policies learnt on the Gaussian process. On the two-mode one they are only recalibrated.
"""

import argparse
from pathlib import Path

from benchmarks.reporting import row, table
from rlkit_trainers.charts import Process, calibrate, load_rule
from rlkit_trainers.charts.study.calibration import load_calibration
from rlkit_trainers.charts.study.evaluation import Trial, baselines
from rlkit_trainers.charts.study.results import AVERAGED, OTHER_FAULTS, averaged
from rlkit_trainers.charts.study.simulation import Fault

SEED = 1  # The study has 0.


def trial_of(calibration, study):
    design, variables = calibration.detector.design, calibration.process.variables
    names = ("lightgbm", "lightgbm-combined")
    learned = {name: load_rule(study / "policies" / name, design, variables) for name in names}
    return Trial(calibration, baselines(design) | learned, SEED)


def report(case, lengths):
    row(case, *(f"{one.mean:.1f} ({one.error:.1f})" for one in lengths))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    trial = trial_of(load_calibration(options.study / "limits", options.workers), options.study)
    table("case", *trial.rules)
    shifts = {fault: trial.under(fault, options.runs, ("zero",)) for fault in AVERAGED}
    report("mean of five shifts", (averaged(shifts, "zero", chart) for chart in trial.rules))
    report("mean + 1", shifts[Fault("I", 1)].values())
    for name in ("sd_times_2", "stuck_sensor"):
        report(name.replace("_", " "), trial.under(OTHER_FAULTS[name], options.runs, ("zero",)).values())

    settings = {
        "runs": options.runs,
        "process": Process("two-mode"),
        "seed": SEED,
        "workers": options.workers,
    }
    trial = trial_of(calibrate(options.study / "two-mode", **settings), options.study)
    report("two-mode turns normal", trial.under(Fault("shape"), options.runs, ("zero",)).values())


if __name__ == "__main__":
    main()
