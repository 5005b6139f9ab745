"""`chart fit` and `chart monitor` on files as people save them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from rlkit_data.errors import FormatError
from rlkit_trainers import load_chart
from tests.running import cli, cli_json, python

FAST = ["--trees", 10, "--runs", 20, "--workers", 1]


def table(count, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "time": [
                f"2024-03-{1 + row // 1440:02} {row // 60 % 24:02}:{row % 60:02}" for row in range(count)
            ],
            "sample": np.arange(count),
            "heat $x^$": random.normal(80, 2, count).round(2),
            "=flow": random.normal(5, 0.5, count).round(3),
            "line": random.choice(["A", "B", "C"], count),
            "lot": [f"L{seed}-{row // 500}" for row in range(count)],
        }
    )


def saved(frame, path, **options):
    frame.write_csv(path, **options)
    return path


STREAM = table(40, 1).with_columns(pl.col("=flow") + 9 * (pl.col("sample") == 25))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    result = cli("chart", "fit", saved(table(3600, 0), folder / "reference.csv"), "-o", folder / "run", *FAST)
    assert (
        "counters or labels: 'time', 'sample', 'lot'" in result.stderr
        and "categories: 'line'" in result.stderr
    )
    assert "warning" not in result.stderr
    return folder / "run"


def test_monitor_gives_the_alarms_their_variables_and_a_picture(run, tmp_path):
    stream = saved(STREAM, tmp_path / "stream.csv")
    found = cli_json("chart", "monitor", run, stream, "--alarms", tmp_path / "alarms.csv")
    assert (found["first_alarm"], found["rows"]) == (25, 40)
    assert (found["alarms"][0]["time"], found["alarms"][0]["variables"]) == ("2024-03-01 00:25", {"=flow": 1})
    assert Image.open(found["picture"]).width > 500
    assert pl.read_csv(tmp_path / "alarms.csv")["variables"][0] == "'=flow"
    assert "row 25 (2024-03-01 00:25)" in cli("chart", "monitor", run, stream).stdout
    assert cli_json("chart", "monitor", run, saved(STREAM[:20], stream))["first_alarm"] is None


def spreadsheet(frame, path):
    lines = frame.write_csv(separator=";", decimal_comma=True).splitlines()
    path.write_text("\r\n".join(["Plant 4, March", "", *lines[:9], ";;;;;", "", *lines[9:]]), "utf-8-sig")
    return path


FORMS = {
    "spreadsheet": lambda path: spreadsheet(STREAM, path),
    "other order, case and columns": lambda path: saved(
        STREAM.select("line", "=flow", pl.col("heat $x^$").alias("HEAT  $x^$"), note=pl.lit("ok")), path
    ),
    "no header": lambda path: saved(STREAM.select("heat $x^$", "=flow", "line"), path, include_header=False),
    "polars": lambda _: STREAM,
    "pandas": lambda _: pd.DataFrame(STREAM.to_dict(as_series=False)),
    "lists": lambda _: STREAM.rows(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_stream_gives_the_same_statistics(run, tmp_path, form):
    chart = load_chart(run)
    expected = chart.monitor(saved(STREAM, tmp_path / "plain.csv")).statistics
    np.testing.assert_equal(chart.monitor(FORMS[form](tmp_path / "stream.csv")).statistics, expected)


def test_a_reference_from_a_spreadsheet_gives_the_same_chart(run, tmp_path):
    cli(
        "chart", "fit", spreadsheet(table(3600, 0), tmp_path / "reference.csv"), "-o", tmp_path / "run", *FAST
    )
    assert load_chart(tmp_path / "run").control_limits == load_chart(run).control_limits


def changed(name, row, value, frame=STREAM):
    return frame.with_columns(frame[name].cast(pl.String).scatter(row, value))


def test_missing_cells_keep_their_rows_and_a_new_category_alarms(run, tmp_path):
    gaps = changed("line", 3, None, changed("=flow", [3, 7], "NA", changed("heat $x^$", [3, 25], None)))
    found = load_chart(run).monitor(saved(gaps, tmp_path / "stream.csv"))
    assert (found.first_alarm, found.incomplete_rows) == (25, 3)
    assert np.flatnonzero(np.isnan(found.statistics["T2"])).tolist() == [3]
    alarm = load_chart(run).update({"line": "Z", "=flow": 5, "heat $x^$": None})
    assert (alarm.row, alarm.variables) == (0, {"line": 1})


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (STREAM.drop("=flow"), "lacks the column '=flow'"),
        (changed("=flow", 30, "broken"), "line 32, column '=flow': 'broken' is not a number"),
        (changed("=flow", 30, "inf"), "line 32, column '=flow': inf is not finite"),
        (STREAM.with_columns(pl.col("line").alias("=flow")), "column '=flow' holds text"),
    ],
)
def test_a_stream_that_cannot_be_read_is_refused_with_the_cause(run, tmp_path, frame, message):
    error = cli("chart", "monitor", run, saved(frame, tmp_path / "stream.csv"), status=1).stderr
    assert "stream.csv" in error and message in error


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table(30, 0), "30 usable rows"),
        (table(99, 0).select("time", "sample"), "no column of measurements"),
        (pl.DataFrame({"a": [1.5] * 99}), "no variable ever changes"),
        (changed("=flow", 8, "#DIV/0!", table(99, 0)), "line 10, column '=flow'"),
        (table(99, 0).with_columns(pl.col("=flow").cast(pl.String) + " l/s"), "Write numbers alone"),
    ],
)
def test_a_reference_that_will_not_do_is_refused_with_the_cause(tmp_path, frame, message):
    error = cli(
        "chart", "fit", saved(frame, tmp_path / "reference.csv"), "-o", tmp_path / "run", status=1
    ).stderr
    assert "reference.csv" in error and message in error and not (tmp_path / "run").exists()


def test_an_array_of_another_width_is_refused(run):
    with pytest.raises(FormatError, match="has 2 columns, but the chart watches 3"):
        load_chart(run).monitor(np.zeros((5, 2)))


def test_columns_can_be_ignored_and_a_short_file_is_warned_of(tmp_path):
    reference = saved(table(200, 0).with_columns(empty=None), tmp_path / "reference.csv")
    command = [
        "chart",
        "fit",
        reference,
        "-o",
        tmp_path / "run",
        "--chart",
        "t2",
        "--ignore",
        "line",
        "--ignore",
        "lot",
    ]
    found = cli_json(*command)
    assert (found["variables"], list(found["limits"])) == (["heat $x^$", "=flow"], ["T2"])
    assert "pass --overwrite" in cli(*command, status=1).stderr
    assert "warning: " in cli(*command, "--overwrite").stderr
    assert "no column 'typo'" in cli(*command, "--overwrite", "--ignore", "typo", status=1).stderr


def test_no_file_of_the_users_is_written_over(run, tmp_path):
    stream = saved(STREAM, tmp_path / "stream.csv")
    (tmp_path / "mine.png").write_text("mine")
    cli(
        "chart",
        "monitor",
        run,
        stream,
        "--picture",
        tmp_path / "mine.png",
        "--alarms",
        tmp_path / "a.csv",
        status=1,
    )
    cli("chart", "monitor", run, stream, "--alarms", stream, "--overwrite", status=2)
    cli("chart", "fit", stream, "-o", tmp_path, "--overwrite", status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.png", "stream.csv"]
    assert (tmp_path / "mine.png").read_text() == "mine"


def test_fitting_and_monitoring_need_no_torch(run, tmp_path):
    reference, output = str(run.parent / "reference.csv"), str(tmp_path / "run")
    script = f"""
import sys
from rlkit_data.cli import main
main(["chart", "--help"], standalone_mode=False)
assert "numpy" not in sys.modules
main(["chart", "fit", {reference!r}, "-o", {output!r}, "--chart=mewma", "--runs=20"], standalone_mode=False)
main(["chart", "monitor", {output!r}, {str(saved(STREAM, tmp_path / "stream.csv"))!r}], standalone_mode=False)
from rlkit_trainers import load_chart
print("torch" in sys.modules)
"""
    assert python("-c", script).endswith("False\n")


def test_a_guess_in_reading_a_file_is_a_warning_that_its_flag_ends(run, tmp_path):
    def written(frame):
        text = frame.with_columns(note=pl.lit("Größe")).write_csv(separator=";", float_precision=3)
        (tmp_path / "f.csv").write_bytes(text.encode("cp1252"))
        return tmp_path / "f.csv"

    flags = ["--encoding", "cp1252", "--decimal", "point"]
    fit = ["fit", "-o", tmp_path / "run", "--overwrite", *FAST]
    for command, frame in ((fit, table(3600, 0)), (["monitor", run], STREAM)):
        lines = cli("chart", *command, written(frame)).stderr.splitlines()
        encoding, decimal = (line for line in lines if line.startswith("warning: "))
        assert "--encoding cp1252" in encoding and "--decimal point" in decimal
        assert "warning" not in cli("chart", *command, written(frame), *flags).stderr
    assert cli_json("chart", "monitor", run, written(STREAM), "--decimal", "comma")["first_alarm"] == 0
