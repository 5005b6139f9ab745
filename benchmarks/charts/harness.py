"""The evaluation harness against published MEWMA run lengths and T2's closed form.

    python -m benchmarks.charts.harness

The MEWMA figures are from the examples of `mewma.arl` in the R package spc 0.7.2, after Molnau et al. (2001).
"""

import numpy as np
from scipy import stats

from benchmarks.reporting import row, table
from rlkit_trainers.charts import Design, Detector, Process
from rlkit_trainers.charts.rules import Highest
from rlkit_trainers.charts.run_lengths import Limits
from rlkit_trainers.charts.statistics.classical import Whitening
from rlkit_trainers.charts.study.calibration import Calibration, in_control_stream
from rlkit_trainers.charts.study.evaluation import Trial
from rlkit_trainers.charts.study.simulation import Fault

VARIABLES, MEWMA_LIMIT = 4, 12.73
MEWMA = {0: 199.78, 0.5: 35.05, 1: 12.17, 1.5: 7.22, 2: 5.19, 3: 3.42}
T2_LIMIT = stats.chi2.isf(1 / 200, VARIABLES)


def compare(runs):
    """(what, ours, its standard error or None, the known value), with the mean and covariance known."""
    process, detector = Process(variables=VARIABLES), Detector(np.eye(10, VARIABLES), Design(windows=()))
    detector.whitening = Whitening(np.zeros(VARIABLES), np.eye(VARIABLES))
    stream = in_control_stream(process, detector, runs, 200, "calibrate", 0)
    found = Limits.find(stream.statistics(detector), 200).limits
    yield "MEWMA's limit for 200", found[0], None, MEWMA_LIMIT
    yield "T2's limit for 200", found[1], None, T2_LIMIT

    known = Limits(np.array([MEWMA_LIMIT, T2_LIMIT]), np.ones(2))
    rules = {"MEWMA": Highest((0,)), "T2": Highest((1,))}
    trial = Trial(Calibration({"arl0": 200}, process, detector, known, stream), rules, seed=0)
    trial.thresholds = dict.fromkeys(rules, 0.0)
    for shift, published in MEWMA.items():
        if shift:
            cells = trial.under(Fault("I", shift**2), runs, states=("zero",))
            lengths = {chart: cells["zero", chart] for chart in rules}
        else:
            lengths = trial.in_control(runs)
        exact = 1 / stats.ncx2.sf(T2_LIMIT, VARIABLES, shift**2)
        for chart, value in (("MEWMA", published), ("T2", exact)):
            yield f"{chart}, shift {shift:g}", lengths[chart].mean, lengths[chart].error, value


if __name__ == "__main__":
    table("", "ours", "known")
    for what, ours, error, known in compare(10_000):
        row(what, f"{ours:.2f}" + (f" ({error:.2f})" if error else ""), f"{known:.2f}")
