import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.charts.processes import PROCESSES
from rlkit_data.errors import RunError
from rlkit_trainers import load_chart
from rlkit_trainers.charts import Design, ReferenceWarning, fit_chart
from rlkit_trainers.charts.fitted import reference
from rlkit_trainers.charts.fitted.dependence import Forecast, memory, shuffled_blocks
from rlkit_trainers.charts.study.calibration import load_calibration

FROZEN = Path(__file__).parent / "frozen" / "v1"
pytestmark = pytest.mark.filterwarnings(
    "ignore::rlkit_trainers.charts.ReferenceWarning", "error::RuntimeWarning"
)


def rows_of(name, count, seed):
    return PROCESSES[name](count, np.random.default_rng(seed))


def fit(reference, output=None, **settings):
    return fit_chart(
        reference, output, **{"design": Design((15,), trees=30), "runs": 40, "workers": 1} | settings
    )


@pytest.fixture(scope="module")
def chart():
    return fit(rows_of("correlated, 6", 4000, 0), runs=100)


@pytest.mark.parametrize("name", PROCESSES)
def test_the_true_arl0_is_near_the_one_asked_for(name):
    chart = fit(rows_of(name, 3500, 1), arl0=40, runs=200, design=Design((8,), trees=10))
    assert 6000 / len(chart.monitor(rows_of(name, 6000, 2)).alarms) == pytest.approx(40, rel=0.3)
    assert bool(chart.report["warnings"]) == name.startswith("AR")
    assert (chart.report["reference_rows"], chart.report["block"] > 1) == (1500, name.startswith("AR"))


@pytest.mark.parametrize(
    ("change", "statistic", "within"),
    [
        (lambda values: values + 30, "MEWMA", 20),
        (lambda values: values - 400, "MEWMA T2", 1),
        (lambda values: 0 * values + 1000, "window 15 T2", 20),
    ],
)
def test_an_alarm_names_the_variable_that_changed(chart, change, statistic, within):
    rows = rows_of("correlated, 6", 60, 3)
    rows[30:, 3] = change(rows[30:, 3])
    alarm = chart.monitor(rows).alarms[0]
    assert 30 <= alarm.row < 30 + within and alarm.statistic in statistic and alarm.value > alarm.limit
    assert next(iter(alarm.variables)) == "column_4"


def test_only_the_forest_finds_a_stuck_sensor():
    reference, rows = (rows_of("normal, 10 variables", count, 4 + count)[:, :4] for count in (4000, 40))
    rows[:, 2] = 0.1
    assert [fit(reference, chart=kind).monitor(rows).first_alarm for kind in ("mewma", "t2")] == [None, None]
    alarm = fit(reference).monitor(rows).alarms[0]
    assert (alarm.row, alarm.statistic, list(alarm.variables)) == (14, "window 15", ["column_3"])


@pytest.mark.parametrize("name", ["constant, counts, gaps, 6", "ARMA(1, 1), 5", "policy"])
def test_one_row_at_a_time_and_a_saved_chart_give_the_same_alarms(name, combined, tmp_path):
    name, settings = (
        ("normal, 10 variables", {"policy": combined, "design": None}) if name == "policy" else (name, {})
    )
    chart, rows = fit(rows_of(name, 700, 5), tmp_path / "chart", arl0=60, **settings), rows_of(name, 330, 6)
    rows[[63, 100]], rows[300:, 4] = np.nan, rows[300:, 4] + 4
    alarms, loaded = chart.monitor(rows).alarms, load_chart(tmp_path / "chart")
    assert len(alarms) > 3
    loaded.update(rows[0] + 1)
    loaded.reset()
    live = [alarm for row in rows if (alarm := loaded.update(row))]
    assert [(one.row, one.statistic, list(one.variables)) for one in live] == [
        (one.row, one.statistic, list(one.variables)) for one in alarms
    ]
    assert loaded.monitor(rows).first_alarm == alarms[0].row
    assert loaded.monitor(rows[:0]).first_alarm is None


def test_the_first_alarm_is_found_without_reading_on(chart, monkeypatch):
    rows, calls, contrasts = rows_of("correlated, 6", 100_000, 7), [], chart.detector.contrasts
    monkeypatch.setattr(chart.detector, "contrasts", lambda *a, **k: calls.append(1) or contrasts(*a, **k))
    assert chart.monitor(rows + 1e300).first_alarm == 0 and len(calls) == 1


def test_a_variable_that_never_varied_alarms_when_it_does_but_not_for_its_precision():
    reference, rows = (rows_of("constant, counts, gaps, 6", count, count) for count in (3000, 40))
    reference[:, 0] = rows[:, 0] = 0.1
    chart = fit(reference)
    same, single = (chart.monitor(rows.astype(kind)).statistics for kind in (np.float64, np.float32))
    np.testing.assert_equal(same, single)
    rows[3, 0] = 0.1001
    assert (chart.monitor(rows).first_alarm, chart.monitor(rows).alarms[0].variables) == (3, {"column_1": 1})


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e-200), (0, 1e200)])
def test_units_do_not_matter(offset, scale):
    reference, rows = (rows_of("skewed (lognormal), 5", count, count) for count in (500, 30))
    plain, moved = (
        fit(reference * b + a, chart="t2").monitor(rows * b + a).statistics["T2"]
        for a, b in ((0, 1), (offset, scale))
    )
    np.testing.assert_allclose(moved, plain, rtol=0.01)


def test_more_variables_than_rows_and_repeated_ones():
    reference, rows = (np.tile(rows_of("normal, 200", count, count)[:, :60], 2) for count in (100, 20))
    rows[10:, [7, 67]] += 30
    chart = fit(reference, chart="mewma")
    assert set(chart.monitor(rows).alarms[-1].variables) == {"column_8", "column_68"}


def test_a_short_or_autocorrelated_reference_is_warned_of_and_calibrated_in_blocks():
    with pytest.warns(ReferenceWarning, match="too short for an ARL0 of 200: 300 rows calibrate.*3,500 rows"):
        short = fit(rows_of("normal, 10 variables", 600, 8), chart="t2")
    assert short.report["block"] == 5
    with pytest.warns(ReferenceWarning, match=r"autocorrelated \(at lag 1, up to 0.8\d.*blocks of"):
        chart = fit(rows_of("AR(1) of 0.8, 5", 5000, 9), chart="t2")
    np.testing.assert_allclose(chart.forecast.weights.sum(axis=0), 0.8, atol=0.04)


@pytest.mark.parametrize(("count", "fate"), [(1, "left out"), (20, "count as normal")])
def test_a_row_of_totals_does_not_blind_the_chart(count, fate):
    rows = rows_of("correlated, 6", 3000, 0)
    chart = fit(np.vstack([rows, *[rows.sum(axis=0)] * count]), chart="t2", arl0=50)
    assert fate in chart.report["warnings"][0]
    assert (chart.forecast.scale < 60).all() == (count == 1)


def test_a_forecast_does_not_follow_a_slow_drift_out_of_range():
    reference = rows_of("AR(1) of 0.8, 5", 3000, 10)
    forecast = Forecast.fit(reference)
    assert forecast.errors(np.full((1, 5), 9.0), np.full((forecast.order, 5), 9.0)).min() > 5


def test_dependence_in_sizes_and_at_a_season_is_found():
    noise = np.random.default_rng(0).standard_normal((4000, 2))
    assert memory(noise) == 0
    assert memory(noise * np.repeat(np.exp(noise[::20]), 20, axis=0)) >= 15
    assert memory(noise + np.sin(np.arange(4000) * np.pi / 12)[:, None]) > 90


def test_resampling_keeps_blocks_whole_and_takes_each_row_once_a_lap():
    order = shuffled_blocks(100, 10, 250, np.random.default_rng(0))
    assert len(order) == 250 and sorted(order[:100]) == sorted(order[100:200]) == list(range(100))
    assert 5 < np.count_nonzero(np.diff(order[:100]) != 1) <= 10


def test_a_long_reference_is_held_in_stretches(monkeypatch):
    monkeypatch.setattr(reference, "_KEPT_ROWS", 4000)
    chart = fit(rows_of("AR(1) of 0.8, 5", 20_000, 11), chart="t2")
    assert chart.report["calibration_rows"] == 4000 - 1500 - 8 * chart.forecast.order
    assert "4,000 of the 20,000 rows are used" in chart.report["notes"][-1]


@pytest.mark.parametrize("name", ["chart", "chart-with-policy"])
def test_a_chart_of_the_first_version_still_gives_its_alarms(name):
    """Never regenerate `frozen/v1`."""
    frozen = json.loads((FROZEN / "expected.json").read_text())
    found = load_chart(FROZEN / name).monitor(frozen["rows"])
    assert [alarm.row for alarm in found.alarms] == frozen[name]["alarms"]
    assert [values[10] for values in found.statistics.values()] == pytest.approx(frozen[name]["row 10"], 1e-4)


def test_a_chart_of_the_first_version_does_not_start_to_follow_drift():
    frozen = json.loads((FROZEN / "chart-of-drift.json").read_text())
    alarms = load_chart(FROZEN / "chart-of-drift").monitor(frozen["rows"]).alarms
    assert [[one.row, one.time, one.statistic, list(one.variables)] for one in alarms] == frozen["alarms"]


def test_a_chart_of_the_second_version_still_gives_its_alarms_from_a_saved_state():
    """Never regenerate `frozen/v2`."""
    folder = FROZEN.with_name("v2")
    frozen = json.loads((folder / "expected.json").read_text())
    found = load_chart(folder / "chart").monitor(frozen["rows"], state=folder / "state.safetensors")
    assert [[alarm.row, alarm.statistic] for alarm in found.alarms] == frozen["alarms"]
    assert [incident.start for incident in found.incidents] == frozen["incidents"]


def test_a_chart_is_saved_in_the_lowest_version_that_holds_it(tmp_path):
    rows = rows_of("correlated, 6", 300, 0)
    for version, slope in ((1, 0), (2, 1)):
        fit(rows + slope * np.arange(300)[:, None], tmp_path / "chart", chart="t2", overwrite=True)
        assert json.loads((tmp_path / "chart" / "chart.json").read_text())["version"] == version


def test_limits_of_the_first_version_still_open():
    frozen = json.loads((FROZEN / "expected.json").read_text())
    assert load_calibration(FROZEN / "limits").summary() == frozen["limits"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("chart.json", b'"version": 1', b'"version": 3', "newer release"),
        ("chart.json", b'"threshold"', b'"other"', "is damaged: KeyError"),
        ("chart.json", b"{", b"", "is damaged"),
        ("chart.safetensors", b"F32", b"I32", "differs from what was written"),
    ],
)
def test_a_newer_or_damaged_chart_is_refused(tmp_path, file, old, new, message):
    folder = shutil.copytree(FROZEN / "chart", tmp_path / "chart")
    (folder / file).write_bytes((folder / file).read_bytes().replace(old, new))
    with pytest.raises(RunError, match=message):
        load_chart(folder)


def test_tennessee_eastman_faults_are_found_within_30_rows(shared):
    folder = shared / "charts" / "tep"
    chart, false = fit_chart(folder / "d00_te.dat", runs=30), 0
    for fault in ("01", "04", "05", "11", "14"):
        rows = [alarm.row for alarm in chart.monitor(np.loadtxt(folder / f"d{fault}_te.dat")[:190]).alarms]
        assert max(rows) >= 160
        false += sum(row < 160 for row in rows) * (fault != "05")  # It starts as fault 4 does.
    assert false <= 4 * 160 / 200
