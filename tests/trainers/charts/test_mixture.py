"""The evidence of faults, the policy that weighs it, and `chart fit --learn`."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from rlkit_data import load_dataset
from rlkit_data.errors import FormatError, UnsuitableError
from rlkit_trainers import charts, load_chart
from rlkit_trainers.charts.fitted.calibrating import Baseline
from rlkit_trainers.charts.rules import Runs
from rlkit_trainers.charts.run_lengths import steady_lead
from rlkit_trainers.charts.statistics.evidence import KINDS
from rlkit_trainers.charts.study.calibration import load_calibration
from rlkit_trainers.charts.study.evaluation import Trial, baselines
from rlkit_trainers.charts.study.learners.mixing import _Waiting
from rlkit_trainers.charts.study.plant import learning
from rlkit_trainers.charts.study.plant.faults import Plant
from rlkit_trainers.charts.study.simulation import Fault
from tests.running import cli

pytestmark = pytest.mark.filterwarnings("ignore::rlkit_trainers.charts.ReferenceWarning")
SMALL = {"design": charts.Design((5, 10), trees=10), "arl0": 100, "runs": 60, "workers": 1}


def noise(count, seed, width=4):
    return np.random.default_rng(seed).standard_normal((count, width))


@pytest.fixture(scope="module")
def mixture(study):
    return charts.train("mixture", study / "log", study / "mixture")


def test_the_evidence_of_a_shift_sums_the_odds_of_every_start():
    reference = stats.norm.ppf((np.arange(1500) + 0.5) / 1500)[:, None]
    rows = np.round(noise(12, 0, 1) + 0.5, 1)
    odds = [
        np.prod(stats.norm.pdf(rows[start:], shift) / stats.norm.pdf(rows[start:]))
        for start in range(12)
        for shift in (1, -1)
    ]
    found = charts.Detector(reference, charts.Design(windows=())).evidence.of(rows[None])
    assert found[0, -1, KINDS.index("shift")] == pytest.approx(np.log(sum(odds) / 2), abs=0.05)


def test_constant_and_coarse_variables_give_no_evidence_of_a_stuck_sensor():
    reference, rows = (
        np.column_stack([0 * x[:, 0], x[:, 1] > 1, x[:, 2].round()]) for x in noise(3000, 0).reshape(2, -1, 4)
    )
    found = charts.Detector(reference, charts.Design(windows=())).evidence.of(rows[None])[0]
    assert np.isfinite(found).all() and (np.median(found, axis=0) < 6).all()


def test_the_gradient_of_the_expected_delay_is_exact():
    random = np.random.default_rng(0)
    counted = np.abs(np.arange(9) - random.integers(2, 7, (5, 1))) < 3
    waiting, weights = _Waiting(random.normal(-1, 1, (5, 9, 2)), counted), random.normal(0, 0.3, 4)
    steps = [(np.array(waiting(weights + h)) - waiting(weights - h))[:, 0] / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(np.array(waiting(weights))[:, 1:], np.transpose(steps), rtol=1e-4, atol=1e-7)


def test_on_a_running_chart_the_mixture_keeps_up_with_the_best_chart_for_each_fault(study, mixture):
    calibration = load_calibration(study / "limits")
    design = calibration.detector.design
    singles = {name: baselines(design)[name] for name in ("window 15", "MEWMA", "T2")}
    trial = Trial(calibration, singles | {"mixture": charts.load_rule(mixture, design, 10)}, seed=0)
    lengths = trial.in_control(300)["mixture"]
    assert lengths.after(steady_lead(50)).mean == pytest.approx(50, rel=0.25)
    assert np.mean(lengths.kept <= 5) <= 1 - (1 - 1 / 50) ** 5
    for fault in (Fault("I", 2), Fault("spread", 2), Fault("spread", 0.1), Fault("shape")):
        found = trial.under(fault, 150, ("steady",))
        assert found["steady", "mixture"].mean < 1.1 * min(found["steady", name].mean for name in singles)


def test_a_mixture_refuses_runs_without_evidence(study, mixture):
    log = charts.read_log(load_dataset(study / "log")[:2])
    with pytest.raises(UnsuitableError, match="Make a new log"):
        charts.load_rule(mixture, log.design, 10).scores(Runs(log.runs.excess, log.runs.pool, log.runs.order))


def test_a_studys_mixture_serves_another_process(mixture, tmp_path):
    charts.fit_chart(noise(600, 0) * 5 + 20, tmp_path / "run", policy=mixture, runs=10, workers=1)
    rows = noise(12, 1) * [5, 0, 5, 5] + 20
    alarm = load_chart(tmp_path / "run").monitor(rows).alarms[0]
    assert (alarm.statistic, list(alarm.variables)) == ("stuck sensor", ["column_2"])


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("learnt"), noise(3000, 0)
    faulty = np.isin(np.arange(3000) // 50, [10, 30])
    rows[faulty, 0] += 5
    pl.DataFrame(rows).with_columns(broken=faulty).write_csv(folder / "reference.csv")
    pl.DataFrame(rows[450:560]).with_columns(broken=faulty[450:560]).write_csv(folder / "fault.csv")
    flags = ["--windows=5,10", "--trees=10", "--arl0=100", "--runs=60", "--workers=1", "--labels=broken"]
    flags += ["--learn", "--faults", folder / "fault.csv"]
    return folder / "run", cli("chart", "fit", folder / "reference.csv", "-o", folder / "run", *flags).stdout


def test_learning_logs_every_fault_and_says_what_it_kept(learnt):
    run, text = learnt
    report, log = load_chart(run).report["learning"], load_dataset(run / "log.rlkit")
    assert (report["kept"], report["recorded_faults"]) == ("learnt policy", 3) and report["verdict"] in text
    assert list(report["charts"]) == ["learnt policy", "window 5", "window 10", "MEWMA", "T2", "combined"]
    assert all(60 < found["arl0"] < 160 for found in report["charts"].values())
    assert report["charts"]["T2"]["delays"]["recorded"] < 2 < report["charts"]["T2"]["delays"]["spread"]
    assert set(log.episodes["fault"]) == {"none", *report["charts"]["T2"]["delays"]}
    assert log.episodes["in_control_rows"].min() >= 20


def test_the_learnt_chart_keeps_its_promise_and_names_the_fault(learnt, tmp_path):
    chart, rows = load_chart(learnt[0]), noise(6000, 1)
    assert 100 / 1.5 < 6000 / len(chart.monitor(rows).alarms) < 150
    for kind, change in {"stuck sensor": 0 * rows[:40, 2], "large shift": rows[:40, 2] + 2.5}.items():
        stream = np.column_stack([rows[:40, :2], change, rows[:40, 3]])
        found = chart.monitor(stream)
        assert (found.alarms[0].statistic, list(found.alarms[0].variables)) == (kind, ["column_2"])
        assert found.alarms[0].value > found.alarms[0].limit == chart.control_limits["mixture"]
        chart.monitor(stream[:1]).save_state(tmp_path / "state")
        later = chart.monitor(stream[1:], state=tmp_path / "state").statistics["mixture"]
        np.testing.assert_allclose(later, found.statistics["mixture"][1:], atol=1e-4)
    assert charts.draw_chart(found, "stream").startswith(b"\x89PNG")


def test_a_policy_that_loses_is_not_kept(monkeypatch):
    def only_the_shortest_window(log, mix=learning.mix):
        policy = mix(log)
        policy.offsets[1:] = -1000
        return policy

    monkeypatch.setattr(learning, "mix", only_the_shortest_window)
    chart = charts.learn_chart(noise(2000, 0), **SMALL | {"runs": 30})
    report = chart.report["learning"]
    best = min(report["charts"], key=lambda name: report["charts"][name]["mean"])
    assert report["verdict"].startswith(f"Kept the fixed chart '{best}'")
    assert list(chart.control_limits) == (["window 10", "MEWMA", "T2"] if best == "combined" else [best])


def test_earlier_rows_that_never_change_are_refused():
    with pytest.raises(FormatError, match="no variable changes in the earlier rows"):
        charts.learn_chart(noise(300, 0) * (np.arange(300) >= 200)[:, None], **SMALL)


def test_a_policy_that_wins_by_false_alarms_is_not_kept():
    results = {learning.POLICY: {"arl0": 120, "mean": 5}, "MEWMA": {"arl0": 200, "mean": 9}}
    assert [learning.judge(results, arl0)[0] for arl0 in (200, 150)] == ["MEWMA", learning.POLICY]


def test_an_injected_fault_passes_through_the_forecast_as_a_real_one_would():
    rows = noise(4000, 0, 1)
    for row in range(1, len(rows)):
        rows[row] += 0.7 * rows[row - 1]
    baseline = Baseline.fit(rows, np.zeros(1, bool), "")
    detector = charts.Detector(baseline.reference, charts.Design(windows=()))
    plant, random = Plant(baseline, detector, 5, np.ones(1, bool), []), np.random.default_rng(0)
    errors = np.zeros((20, 1), np.float32)
    size = plant.spoil(errors, "mean", random)
    np.testing.assert_allclose(np.abs(errors[[0, -1], 0]), [size, 0.3 * size], rtol=0.1)


@pytest.mark.parametrize("flags", [["--learn", "--chart=t2"], ["--learn", "--policy=p"], ["--faults=f.csv"]])
def test_flags_that_contradict_learning_are_wrong_usage(flags):
    assert "--learn" in cli("chart", "fit", "reference.csv", "-o", "run", *flags, status=2).stderr
