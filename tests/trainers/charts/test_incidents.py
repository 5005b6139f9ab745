"""Incidents, labels and their score, and the picture."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import dates

from rlkit_data.errors import FormatError, SettingError
from rlkit_trainers import load_chart
from rlkit_trainers.charts import Alarm, draw_chart, fit_chart
from rlkit_trainers.charts.fitted.watching import trace
from rlkit_trainers.charts.fitted.watching.incidents import Grouping, score
from rlkit_trainers.charts.pictures import incidents as picture
from tests.running import cli, cli_json

pytestmark = pytest.mark.filterwarnings("ignore::rlkit_trainers.charts.ReferenceWarning")
START = datetime(2024, 3, 1)


def plant(count, seed, faults=(), unseen=()):
    """The `flow` is far too high in `faults`. Rows that are `unseen` are labelled, but are normal."""
    random, faulty, labelled = np.random.default_rng(seed), np.zeros(count, bool), np.zeros(count, bool)
    faulty[list(faults)], labelled[[*faults, *unseen]] = True, True
    return pl.DataFrame(
        {
            "sample": np.arange(count),
            "time": [str(START + timedelta(minutes=row)) for row in range(count)],
            "heat": random.uniform(78, 82, count).round(2),
            "flow": (random.uniform(4, 6, count) + 10 * faulty).round(2),
            "anomaly": labelled.astype(int),
        }
    )


STREAM = plant(400, 1, faults=range(100, 200), unseen=range(300, 320))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its limit lies past all normal rows, so it raises no false alarm."""
    folder = tmp_path_factory.mktemp("incidents")
    plant(900, 0, faults=range(200, 300)).write_csv(folder / "reference.csv")
    flags = ["--chart=t2", "--arl0=20000", "--runs=10", "--labels=Anomaly"]
    found = cli_json("chart", "fit", folder / "reference.csv", "-o", folder / "run", *flags)
    assert found["variables"] == ["heat", "flow"]
    assert found["reference_rows"] + found["calibration_rows"] == 800
    assert load_chart(folder / "run").forecast.centre[1] == pytest.approx(5, abs=0.1)
    return folder / "run"


def grouped(alarms, gap):
    grouping = Grouping(gap)
    alarms = [Alarm(row, f"t{row}", "T2", 2, 1, {name: 1}) for row, name in alarms]
    for alarm in alarms:
        grouping.add(alarm)
    return alarms, grouping.incidents


def test_alarms_belong_together_if_they_are_near_or_share_a_variable():
    _, incidents = grouped([(0, "a"), (10, "b"), (40, "a"), (51, "c"), (82, "c")], gap=10)
    assert [(one.start, one.end, one.alarms) for one in incidents] == [(0, 40, 3), (51, 51, 1), (82, 82, 1)]
    assert (incidents[0].start_time, incidents[0].end_time) == ("t0", "t40")
    assert incidents[0].variables == {"a": 1, "b": 0.5}


@given(st.lists(st.booleans(), max_size=40), st.sets(st.integers(0, 39)), st.integers(0, 4))
def test_the_score_equals_a_count_by_hand(labels, rows, gap):
    alarms, incidents = grouped([(7 + row, "a") for row in sorted(rows) if row < len(labels)], gap)
    starts, owner, quiet = [], {}, np.inf
    for row, faulty in enumerate(labels, start=7):
        starts += [row] * (faulty and quiet > 0)
        quiet = 0 if faulty else quiet + 1
        if quiet <= gap:
            owner[row] = starts[-1]
    delays = [min((a.row - s for a in alarms if owner.get(a.row) == s), default=None) for s in starts]
    false = sum(not any(a.row in owner for a in alarms if i.start <= a.row <= i.end) for i in incidents)
    found = score(np.array(labels, bool), 7, alarms, incidents, gap)
    assert (found.starts, found.delays, found.false_incidents) == (starts, delays, false)
    assert (found.missed, found.found) == (delays.count(None), len(starts) - delays.count(None))


def test_one_failure_is_one_incident_with_its_score(run, tmp_path):
    STREAM.with_columns(STREAM["heat"].scatter(5, 99)).write_csv(tmp_path / "stream.csv")
    command = ["chart", "monitor", run, tmp_path / "stream.csv", "--labels", "anomaly"]
    found = cli_json(*command, "--incidents", tmp_path / "incidents.csv")
    assert (len(found["alarms"]), len(found["incidents"])) == (101, 2)
    assert found["incidents"][1] == {
        "start": 100,
        "end": 199,
        "start_time": "2024-03-01 01:40:00",
        "end_time": "2024-03-01 03:19:00",
        "alarms": 100,
        "statistic": "T2",
        "variables": {"flow": 1},
    }
    assert found["score"] == {
        "faults": 2,
        "found": 1,
        "missed": 1,
        "delay": 0,
        "delays": [0, None],
        "starts": [100, 300],
        "false_incidents": 1,
        "normal_rows": 280,
        "false_incidents_per_1000_rows": 1000 / 280,
    }
    assert pl.read_csv(tmp_path / "incidents.csv")["end"].to_list() == [5, 199]
    text = cli(*command, "--gap", 100).stdout
    assert "1 incident of 101 alarms" in text and "1 found with a mean delay of 0.0 rows, 1 missed" in text


def labelled(normal, faulty):
    return {**STREAM.to_dict(), "anomaly": [faulty if label else normal for label in STREAM["anomaly"]]}


@pytest.mark.parametrize(
    ("normal", "faulty", "given"),
    [
        (0.0, 3.0, None),
        (False, True, None),
        ("Normal", "BROKEN", None),
        ("0", "leak", None),
        ("\uff2f\uff2b.", "leak", None),
        (None, "leak", None),
        (1, -1, "1"),
        ("gut", "ok", "Gut"),
    ],
)
def test_labels_are_read_however_they_are_written(run, normal, faulty, given):
    found = load_chart(run).monitor(labelled(normal, faulty), labels="anomaly", normal=given)
    assert found.faulty.tolist() == (STREAM["anomaly"] == 1).to_list()


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (labelled(1, -1), {"labels": "anomaly"}, "which of them is normal is not known.*--normal"),
        (labelled("running", "broken"), {"labels": "anomaly"}, "'broken', 'running'"),
        (STREAM, {"labels": "anomaly", "normal": "fine"}, "'fine' is not among them"),
        (STREAM, {"labels": "sample"}, "holds no labels"),
        (STREAM, {"labels": "typo"}, "no column 'typo' of labels"),
        (STREAM, {"normal": "ok"}, "Name it with --labels"),
    ],
)
def test_labels_that_could_be_misread_are_refused(run, rows, settings, message):
    with pytest.raises((FormatError, SettingError), match=message):
        _ = load_chart(run).monitor(rows, **settings).score


def test_a_label_that_a_chart_was_fitted_to_is_hidden_from_it():
    chart = fit_chart(plant(900, 0), chart="t2", arl0=20_000, runs=10)
    assert "Constant, so that any change alarms: 'anomaly'" in chart.report["notes"][-1]
    found = chart.monitor(STREAM, labels="anomaly")
    assert (found.score.delays, found.incomplete_rows) == ([0, None], 0) and "hidden" in found.warnings[0]


def test_a_reference_of_faults_alone_is_refused():
    with pytest.raises(FormatError, match="10 usable rows of 5 columns, labelled faults aside"):
        fit_chart(plant(100, 0, faults=range(90)), labels="anomaly")


def test_a_reference_with_its_newest_rows_first_is_warned_of():
    forwards, backwards = (fit_chart(plant(99, 0)[::step], chart="t2", runs=10).report for step in (1, -1))
    assert ["newest rows first" in report["warnings"][0] for report in (forwards, backwards)] == [False, True]


def drawn(monitoring, monkeypatch):
    monkeypatch.setattr(picture, "render", lambda figure: figure)
    figure = draw_chart(monitoring, "stream")
    figure.draw_without_rendering()
    return figure.axes


def test_the_picture_shows_the_variable_at_fault_in_its_band_on_the_files_time(run, monkeypatch):
    axes = drawn(load_chart(run).monitor(STREAM), monkeypatch)[0]
    times, values = axes.lines[0].get_data()
    assert axes.get_ylabel() == "flow"
    np.testing.assert_allclose(values[::2], STREAM["flow"], atol=1e-4)
    np.testing.assert_allclose(times[::2], dates.date2num(START) + np.arange(400) / 1440, rtol=1e-12)
    band, incident = (shape.get_paths()[0].get_extents() for shape in axes.collections[:2])
    np.testing.assert_allclose(band.intervaly, [5 - 3**0.5, 5 + 3**0.5], atol=0.1)
    np.testing.assert_allclose(incident.intervalx, times[[200, 398]], rtol=1e-12)


def test_times_that_could_be_misread_are_shown_as_written(run, monkeypatch):
    stream = STREAM.with_columns(pl.col("time").str.to_datetime().dt.strftime("%d/%m/%Y %H:%M"))
    ticks = drawn(load_chart(run).monitor(stream), monkeypatch)[-1].get_xticklabels()
    assert {(0, "01/03/2024 00:00")} <= {(tick.get_position()[0], tick.get_text()) for tick in ticks}


def test_a_long_stream_is_thinned_out_without_losing_a_spike(run, monkeypatch):
    monkeypatch.setattr(trace, "_MOST_POINTS", 20)
    axes = drawn(load_chart(run).monitor(plant(400, 1, faults=[33])), monkeypatch)[0]
    assert len(axes.lines[0].get_ydata()) <= 2 * 20 and axes.lines[0].get_ydata().max() > 14
