"""The learnt mixture beside every single chart, on faults that come to a running chart.

    python -m benchmarks.charts.steady

Each seed has its own reference set, log and policy. On the two-mode process the policy is only recalibrated.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.reporting import kept, row, table
from rlkit_trainers import charts
from rlkit_trainers.charts.run_lengths import LEAD
from rlkit_trainers.charts.study.evaluation import Trial, baselines
from rlkit_trainers.charts.study.results import AVERAGED, EARLY, OTHER_FAULTS, averaged

ARL0 = 200
FAULTS = ("five shifts", "sd times 2", "stuck sensor", "turns two-mode", "two-mode turns normal")


def measure(folder, seed, options):
    """For each column and chart, a mean and its standard error."""
    common = {"seed": seed, "workers": options.workers, "overwrite": True}
    limits = charts.calibrate(folder / "limits", **common)
    if not (folder / "log.rlkit").exists():
        charts.log(limits, folder / "log.rlkit", seed=seed, workers=options.workers)
    policy = charts.train("mixture", folder / "log.rlkit", folder / "mixture", overwrite=True)
    design = limits.detector.design
    rules = baselines(design) | {"mixture": charts.load_rule(policy, design, limits.process.variables)}
    two_mode = charts.calibrate(folder / "two-mode", runs=400, process=charts.Process("two-mode"), **common)
    trial, other = Trial(limits, rules, seed), Trial(two_mode, rules, seed)

    def under(trial, fault):
        return trial.under(fault, options.runs, ("steady",))

    fresh, shifts = trial.in_control(options.in_control_runs), {one: under(trial, one) for one in AVERAGED}
    others = [under(trial, one) for one in OTHER_FAULTS.values()] + [under(other, OTHER_FAULTS["shape"])]
    results = {}
    for chart in rules:
        cells = [fresh[chart], fresh[chart].after(LEAD), averaged(shifts, "steady", chart)]
        cells += [found["steady", chart] for found in others]
        early = float(np.mean(fresh[chart].kept <= EARLY))
        results[chart] = {
            "means": [c.mean for c in cells],
            "errors": [c.error for c in cells],
            "early": early,
        }
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--runs", type=int, default=400, help="for each fault")
    parser.add_argument("--in-control-runs", type=int, default=700)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--work", type=Path, default=Path("build/bench/steady"), help="kept between runs")
    options = parser.parse_args()
    found = {}
    for seed in options.seeds:
        folder = options.work / str(seed)
        found[seed] = kept(folder, lambda folder=folder, seed=seed: measure(folder, seed, options))

    table("chart", "ARL0, fresh", "ARL0, running", *FAULTS, f"false alarm within {EARLY} rows")
    for chart in found[options.seeds[0]]:
        means, errors, early = (
            [one[chart][key] for one in found.values()] for key in ("means", "errors", "early")
        )
        each = zip(np.mean(means, axis=0), np.linalg.norm(errors, axis=0) / len(found), strict=True)
        row(chart, *(f"{mean:.1f} ({error:.1f})" for mean, error in each), f"{np.mean(early):.1%}")
    print(f"\nA geometric run length ends within {EARLY} rows {1 - (1 - 1 / ARL0) ** EARLY:.1%} of the time.")
    print("The mixture's delay, against that of the best single chart:\n")
    table("seed", *FAULTS, f"false alarm within {EARLY} rows")
    for seed, results in found.items():
        ours = results.pop("mixture")
        best = np.min([one["means"] for one in results.values()], axis=0)
        row(seed, *(f"{ratio - 1:+.0%}" for ratio in (ours["means"] / best)[2:]), f"{ours['early']:.1%}")


if __name__ == "__main__":
    main()
