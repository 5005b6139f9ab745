"""The promise of an ARL0: its test on later rows, the warnings, and following drift."""

import re

import numpy as np
import pytest
from scipy import stats

from benchmarks.charts.processes import STABLE, UNSTABLE, loop, pump
from benchmarks.charts.promise import ONSET, spoilt
from rlkit_trainers import load_chart
from rlkit_trainers.charts import Design, fit_chart
from rlkit_trainers.charts.fitted.calibrating import Baseline
from rlkit_trainers.charts.fitted.drift import Drift
from tests.running import cli, cli_json

pytestmark = pytest.mark.filterwarnings(
    "ignore::rlkit_trainers.charts.ReferenceWarning", "error::RuntimeWarning"
)


def fit(rows, output=None, **settings):
    return fit_chart(rows, output, **{"chart": "mewma", "runs": 200, "workers": 1} | settings)


def noise(count=5000, width=4, seed=0):
    return np.random.default_rng(seed).standard_normal((count, width))


def doubts(chart):
    return [text for text in chart.report["warnings"] if "cannot support" in text]


def test_the_promise_is_tested_by_a_chart_of_the_earlier_rows_alone():
    rows = noise(3000)
    rows[2000:] += 0.4
    held_out, earlier = fit(rows, drift=False).report["held_out"], fit(rows[:2000], runs=100, drift=False)
    alarms = len(earlier.monitor(rows[2000:]).alarms)
    assert (held_out["rows"], held_out["alarms"], held_out["arl0"]) == (1000, alarms, 1000 / alarms)
    low, high = held_out["interval"]
    assert stats.poisson.cdf(alarms, 1000 / low) == pytest.approx(0.025)
    assert stats.poisson.sf(alarms - 1, 1000 / high) == pytest.approx(0.025)


def test_stable_references_are_seldom_warned_of():
    charts = [
        fit(make(5000, np.random.default_rng([seed, number])), runs=100)
        for number, make in enumerate(STABLE.values())
        for seed in range(4)
    ]
    assert sum(bool(doubts(chart)) for chart in charts) <= len(charts) / 10


@pytest.mark.parametrize(
    "name",
    ["warming pump, 7", "trend, 5", "quickening trend, 5", "random walk, 5", "cycle of 20,000 rows, 5"],
)
def test_following_drift_keeps_the_promise(name):
    alarms = 0
    for seed in range(3):
        rows = UNSTABLE[name](11_000, np.random.default_rng(seed))
        chart = fit(rows[:5000], runs=100)
        alarms += len(chart.monitor(rows[5000:]).alarms)
        assert {"column_1", "column_2"} <= set(chart.report["drift"])
    assert 200 / 1.5 < 3 * 6000 / alarms < 300


def test_limits_from_a_forecasts_own_errors_are_not_too_tight_on_average():
    alarms = 0
    for seed in range(12):
        slow = STABLE["AR(1) of 0.98, 4"](25_000, np.random.default_rng(seed))
        rows = slow + noise(25_000, seed=100 + seed)
        alarms += len(fit(rows[:5000]).monitor(rows[5000:]).alarms)
    assert 12 * 20_000 / alarms == pytest.approx(200, rel=0.1)


@pytest.mark.parametrize("rows_per_deviation", [10, 100, 300, 1000])
def test_a_trend_is_followed_even_where_a_forecast_could_absorb_it(rows_per_deviation):
    rows = noise(600) + np.arange(600)[:, None] / rows_per_deviation * np.eye(4)[0]
    assert Baseline.fit(rows, np.ones(4, bool), "").drift.gains[0] > 0


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (noise(400), {}, "too short.*Give at least 3,500 rows"),
        (noise() + np.arange(5000)[:, None] * [0, 1e-3, 0, 0], {"drift": False}, "most of all in 'column_2'"),
        (noise() * (1 + np.arange(5000)[:, None] / 40_000), {}, "the spread of its variables changes"),
        (noise() * np.where(np.arange(5000)[:, None] < 1000, [1, 1, 1.5, 1], 1), {}, "spread.*'column_3'"),
        (noise(9000) * np.where(np.arange(9000) < 6000, 1, 0.5)[:, None], {}, "calmer than the earlier"),
        (
            noise() + np.arange(5000)[:, None] // 700 % 3 * [0, 0, 0, 4],
            {},
            "'column_4' moves in sudden steps",
        ),
        (UNSTABLE["cycle of 24 rows, 5"](5000, np.random.default_rng(0)), {}, "it has a cycle"),
        (noise(width=1) > 0, {"chart": "t2"}, "so coarse"),
    ],
)
def test_a_promise_that_will_not_hold_is_warned_of_with_its_cause(rows, settings, cause):
    chart = fit(rows, **settings)
    assert any(re.search(cause, text) for text in doubts(chart)) and not chart.report["supported"]


def test_the_command_prints_the_arl0_seen_the_warning_and_what_following_hides(tmp_path):
    np.savetxt(tmp_path / "rig.csv", pump(400, np.random.default_rng(0)), delimiter=",")
    command = ["chart", "fit", tmp_path / "rig.csv", "-o", tmp_path / "run", "--chart=mewma", "--runs=20"]
    report, text = cli_json(*command), cli(*command, "--overwrite")
    assert f"no part in fitting: {report['held_out']['arl0']:.0f} (95% interval" in text.stdout
    assert any(line.startswith("warning:") and "cannot support" in line for line in text.stderr.splitlines())
    assert "follows the drift of" in text.stderr and "hides" in text.stderr
    assert cli_json(*command, "--overwrite", "--no-drift")["drift"] == {}


def test_only_the_variables_that_drift_are_followed_and_as_slowly_as_will_do():
    rows = noise()
    rows[:, 1] += np.arange(5000) / 1000
    rows[:, 2] += 0.05 * noise(width=1, seed=1).cumsum()
    spans = fit(rows).report["drift"]
    assert list(spans) == ["column_2", "column_3"] and spans["column_2"] == 200 > spans["column_3"]
    assert Baseline.fit(noise(), np.ones(4, bool), "").drift is None


@pytest.mark.parametrize("size", [4, -30])
def test_a_jump_is_not_followed_so_it_alarms_until_it_is_mended(size, tmp_path):
    rows = noise(6000) + np.arange(6000)[:, None] * [2e-3, 0, 0, 0]
    rows[5300:5700, 0] += size
    fit(rows[:5000], tmp_path / "run")
    found = load_chart(tmp_path / "run").monitor(rows[5000:])
    (failure,) = [incident for incident in found.incidents if incident.alarms > 5]
    assert 300 <= failure.start <= 303 and 695 <= failure.end < 760
    assert next(iter(failure.variables)) == "column_1"


@pytest.mark.parametrize(("lasting", "expected"), [(0, 0), (0.02, 0.02), (-0.02, 0), (0.5, 0.05)])
def test_during_a_fault_the_level_goes_on_only_with_the_slope_that_lasted(lasting, expected):
    times = np.arange(3401)[:, None]
    drift = Drift(*np.array([[1 / 25], [20], [-1], [1], [lasting], [1]]))
    levels = drift.levels(0.05 * times + 1000.0 * (times >= 3000), drift.start())[:, 0]
    assert (levels[3400] - levels[3000]) / 400 == pytest.approx(expected, abs=1e-4)


def test_a_slope_has_lasted_if_it_held_throughout_the_reference():
    times = np.arange(5000)
    rows = noise(width=2) + np.column_stack([times / 100, np.abs(times - 2500) / 100])
    baseline = Baseline.fit(rows, np.ones(2, bool), "")
    assert baseline.drift.slopes * baseline.forecast.scale == pytest.approx([0.01, 0], abs=0.001)


def test_a_reading_that_roams_is_followed_and_one_that_mostly_rests_is_not():
    rigs = [loop(5000, np.random.default_rng(seed)) for seed in range(12)]
    followed = np.mean([Baseline.fit(rows, np.ones(6, bool), "").drift.gains > 0 for rows in rigs], axis=0)
    assert followed[0] == 1 and followed[1] < 0.2
    rising = np.round(noise(width=1) / 3 + np.arange(5000)[:, None] / 5000)
    assert Baseline.fit(rising, np.ones(1, bool), "").drift is not None


def test_a_fresh_chart_does_not_take_a_fault_for_the_level():
    rows = noise(5100) + np.arange(5100)[:, None] * [1e-4, 0, 0, 0]
    chart = fit(rows[:5000])
    assert "column_1" in chart.report["drift"]
    assert chart.monitor(rows[5000:] + 3 * np.eye(4)[0]).first_alarm < 10


def test_fitted_to_400_rows_of_a_rig_it_finds_three_in_four_faults():
    found = []
    for seed in range(2):
        rows = pump(400 + ONSET + 60, np.random.default_rng(seed))
        chart = fit_chart(rows[:400], design=Design((15,), trees=15), runs=20, workers=1)
        for variable in range(7):
            alarms = chart.monitor(spoilt(rows[400:], "step", 3, variable)).alarms
            found.append(any(a.row >= ONSET and f"column_{variable + 1}" in a.variables for a in alarms))
    assert np.mean(found) >= 0.75


def test_the_gaps_of_labelled_faults_are_not_taken_for_steps():
    rows = np.column_stack([noise(width=8), (np.arange(5000) - 1) % 100 < 38])  # That splits off single rows.
    assert not [text for text in doubts(fit(rows, labels="column_9", runs=20)) if "steps" in text]


def test_a_variable_that_starts_late_does_not_stop_the_test():
    rows = noise(900)
    rows[:650, 1] = np.nan
    assert fit(rows, runs=20).report["held_out"]["rows"] == 300
