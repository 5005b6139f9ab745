import numpy as np
import pytest

from benchmarks.charts.harness import compare
from rlkit_trainers.charts import load_rule
from rlkit_trainers.charts.rules import Highest, Rule
from rlkit_trainers.charts.run_lengths import MEMORY, STRIDE, find_limit, run_lengths
from rlkit_trainers.charts.statistics.classical import Whitening
from rlkit_trainers.charts.study.calibration import load_calibration
from rlkit_trainers.charts.study.evaluation import LEAD, Trial, baselines
from rlkit_trainers.charts.study.simulation import Fault, Process


def test_the_harness_gives_published_mewma_run_lengths_and_t2s_closed_form():
    for what, ours, error, known in compare(2000):
        assert ours == pytest.approx(known, abs=3.5 * error if error else 0.2), what


@pytest.mark.parametrize("name", ["window 15", "any window", "MEWMA", "learned"])
def test_runs_joined_from_pieces_are_those_of_a_chart_followed_to_its_alarm(study, combined, name):
    calibration = load_calibration(study / "limits")
    design, stream = calibration.detector.design, calibration.stream
    rule = (baselines(design) | {"learned": load_rule(combined, design, 10)})[name]
    limit = rule.calibrate(calibration.pieces, 250)
    expected, start = [], 0
    while len(expected) < 25:
        rows = slice(start, start + 2000)
        runs = calibration.runs(stream.pool[None, rows], stream.contrasts[None, rows])
        expected.append(np.flatnonzero(rule.scores(runs, limit)[0] > limit)[0] + 1)
        start += -(-expected[-1] // STRIDE) * STRIDE
    assert max(expected) > 2 * (MEMORY + STRIDE)
    assert run_lengths(rule.scores(calibration.pieces, limit), limit)[:25].tolist() == expected


def test_a_run_goes_round_the_ring_and_without_an_alarm_is_infinite():
    ring = np.zeros(10 * STRIDE)
    ring[3] = 1
    scores = ring.take(np.arange(0, len(ring), STRIDE)[:, None] + np.arange(MEMORY + STRIDE), mode="wrap")
    assert run_lengths(scores, 0.5).tolist() == [4, 9 * STRIDE + 4]
    assert run_lengths(scores, 1).tolist() == [np.inf]
    assert find_limit(scores, 100) == 0.5 and find_limit(scores, 1000) > 1


class Lowest(Rule):
    choices = (0, 1, 2)

    def choose(self, runs, run, step):
        excess = runs.excess[run, step, :3]
        return np.where(np.isfinite(excess), excess, np.inf).argmin(axis=1)


def test_every_rule_is_recalibrated_to_the_true_arl0(study, combined):
    calibration = load_calibration(study / "limits")
    design = calibration.detector.design
    trial = Trial(
        calibration, baselines(design) | {"lowest": Lowest(), "learned": load_rule(combined, design, 10)}, 0
    )
    assert trial.thresholds["any window"] > 0.2 and trial.thresholds["lowest"] < -0.2
    assert trial.thresholds["lowest"] == find_limit(Lowest().scores(calibration.pieces), 50)
    for name, lengths in trial.in_control(400).items():
        # The runs that set the threshold are as noisy as these.
        assert abs(lengths.mean - 50) < min(3 * 2**0.5 * lengths.error, 20), name


def test_zero_and_steady_state_count_from_the_first_faulty_row(study):
    calibration = load_calibration(study / "limits")
    trial = Trial(calibration, baselines(calibration.detector.design), seed=0)
    found = trial.under(Fault("I", 10_000), 40)
    for chart, first in (("window 5", 5), ("window 15", 15), ("any window", 5), ("T2", 1), ("MEWMA", 1)):
        lengths = found["zero", chart].lengths  # A forest of so few trees can miss even this shift once.
        assert lengths.min() == np.median(lengths) == first
    assert found["steady", "window 15"].mean < 8
    steady = found["steady", "T2"]
    assert set(steady.kept) == {1}
    assert len(steady.kept) == pytest.approx(40 * (1 - 1 / 50) ** LEAD, abs=9)


def test_runs_that_reach_the_cap_are_counted_as_censored(study):
    trial = Trial(load_calibration(study / "limits"), {"T2": Highest((4,))}, seed=0)
    trial.thresholds["T2"] = 99
    lengths = trial.under(Fault("I", 1), 3)["zero", "T2"]
    assert lengths.censored.all() and lengths.mean == 500


def test_evaluation_shifts_in_directions_that_training_never_does():
    faults, random = [Fault("I", 1)] * 300 + [Fault("II", 2)] * 2000, np.random.default_rng(0)
    seen, unseen = (Process().change(faults, random, unseen=flag).shift for flag in (False, True))
    assert not set(map(tuple, seen)) & set(map(tuple, unseen))
    np.testing.assert_allclose(np.square(seen).sum(axis=1), [1] * 300 + [2] * 2000)
    assert (seen.min(axis=0) < 0).all() and (seen.max(axis=0) > 0).all()


def test_a_change_of_shape_keeps_mean_and_variance():
    process, random = Process("two-mode", 2), np.random.default_rng(0)
    for change, near_zero in ((None, 0), (process.change([Fault("shape")], random), 0.236)):
        values = process.rows(1, 20_000, random, change)[0, :, 0]
        found = values.mean(), values.var(), np.mean(np.abs(values) < 0.3)
        assert found == pytest.approx((0, 1, near_zero), abs=0.03)


def test_a_missing_value_is_filled_with_its_regression_on_the_others():
    rows = np.random.default_rng(0).standard_normal((1500, 3)) @ [[1, 0.8, 0], [0, 0.6, 0.5], [0, 0, 1]] + 5
    weights = np.linalg.lstsq(np.column_stack([np.ones(1500), rows[:, 1:]]), rows[:, 0], rcond=None)[0]
    filled = Whitening.estimate(rows).fill(np.array([[np.nan, 7, 4]]))
    np.testing.assert_allclose(filled, [[weights @ [1, 7, 4], 7, 4]], atol=1e-3)
