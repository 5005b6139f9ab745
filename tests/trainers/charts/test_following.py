"""`chart monitor RUN -`, and going on from a saved state."""

import io
import json
import signal
import subprocess

import numpy as np
import polars as pl
import pytest

from rlkit_data.errors import FormatError, RunError
from rlkit_trainers import load_chart
from rlkit_trainers.charts import Design, fit_chart
from tests.running import COMMAND, cli, cli_json, interruptible, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::rlkit_trainers.charts.ReferenceWarning")


def rig(first, count):
    rows = np.arange(first, first + count)
    noise = np.random.default_rng(first).standard_normal((3, count + 1))
    return pl.DataFrame(
        {
            "time": [f"{row // 60:02}:{row % 60:02}" for row in rows],
            "Wärme": (rows / 100 + noise[0, 1:]).round(2),
            "flow": (noise[1, 1:] + noise[1, :-1]).round(2),
            "valve": np.where(noise[2, 1:] > 0, "open", "shut"),
        }
    )


STREAM = rig(1000, 160).with_columns(pl.col("Wärme") + 30 * pl.int_range(160).is_between(40, 59))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("following") / "run"
    chart = fit_chart(rig(0, 1000), folder, design=Design((8,), trees=10), runs=20, workers=1)
    assert chart.drift and chart.forecast.order
    return folder


class Trickle(io.BufferedIOBase):
    """Gives a few bytes at a time."""

    def __init__(self, content, size):
        self.file, self.size = io.BytesIO(content), size

    def read1(self, _):
        return self.file.read(self.size)


def spreadsheet(frame):
    lines = frame.write_csv(separator=";", decimal_comma=True).splitlines()
    return "\r\n".join(["Plant 4, March", "", *lines[:9], ";;;", "", *lines[9:]])


FEEDS = {
    "plain": STREAM[:45].write_csv().encode(),
    "spreadsheet": spreadsheet(STREAM[:45]).encode("utf-8-sig"),
    "utf-16": STREAM[:45].write_csv(separator="\t").encode("utf-16"),
    "no header": STREAM[:45].write_csv(include_header=False).encode(),
    "quotes": STREAM[:45].with_columns(note=pl.lit("two\nlines")).write_csv().encode(),
}


@pytest.mark.parametrize("size", [24, 10**6])
@pytest.mark.parametrize("form", FEEDS)
def test_a_feed_gives_what_its_file_does_however_it_comes(run, form, size):
    chart = load_chart(run)
    found, expected = chart.monitor(Trickle(FEEDS[form], size)), chart.monitor(STREAM[:45])
    assert (found.num_rows, found.incidents) == (45, expected.incidents)
    np.testing.assert_allclose(found.statistics["MEWMA"], expected.statistics["MEWMA"], rtol=1e-5)


def test_a_header_of_numbers_is_not_taken_for_a_row():
    frame = pl.DataFrame(np.random.default_rng(0).standard_normal((100, 3)), ["0", "1", "2"])
    assert (
        fit_chart(frame, chart="t2", runs=10).monitor(Trickle(frame[:3].write_csv().encode(), 6)).num_rows
        == 3
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"time,flow\n00:01,3\n", "lacks the column 'W"),
        (FEEDS["plain"] + b"17:25,1,broken,open\n", "line 47, column 'flow': 'broken' is not a number"),
        (FEEDS["plain"] + b"17:25,1\n", "line 47 has 2 cells"),
        (FEEDS["plain"] + b"17:25,1,2,ge\xf6ffnet\n", "line 47 is not in utf_8"),
    ],
)
def test_a_feed_that_cannot_be_read_is_refused_with_the_cause(run, content, message):
    with pytest.raises(FormatError, match=f"Standard input.*{message}"):
        _ = load_chart(run).monitor(Trickle(content, 200)).alarms


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_incident_is_printed_as_it_begins_and_the_state_outlives_an_interruption(run, tmp_path, ending):
    state, chart = tmp_path / "state", load_chart(run)
    expected = chart.monitor(STREAM).incidents
    begun = [one.start for one in expected if one.start < 45]
    command = [
        *COMMAND,
        "chart",
        "monitor",
        run,
        "-",
        "--state",
        state,
        "--json-lines",
        "--alarms",
        tmp_path / "a.csv",
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=interruptible
    ) as process:
        try:
            process.stdin.write(FEEDS["plain"])
            process.stdin.flush()
            events = (json.loads(line) for line in process.stdout)
            starts = (event["start"] for event in events if event["event"] == "begins")
            assert [next(starts) for _ in begun] == begun and 40 in begun
            wait_until(state.exists)
        finally:
            process.send_signal(ending)
            process.wait(60)
    assert (tmp_path / "a.csv").exists() == (ending == signal.SIGINT) == (process.returncode == 0)
    assert chart.monitor(STREAM[45:], state=state).incidents == expected[len(begun) - 1 :]


@pytest.mark.parametrize("cut", [0, 3, 50, 100])
def test_going_on_from_a_saved_state_is_as_if_it_had_never_stopped(run, tmp_path, cut):
    chart = load_chart(run)
    whole, first = chart.monitor(STREAM), chart.monitor(STREAM[:cut], state=tmp_path / "state")
    first.save_state(tmp_path / "state")
    second = chart.monitor(STREAM[cut:], state=tmp_path / "state")
    assert [one.row for one in first.alarms + second.alarms] == [one.row for one in whole.alarms]
    assert list({one.start: one for one in first.incidents + second.incidents}.values()) == whole.incidents
    for name, values in whole.statistics.items():
        np.testing.assert_allclose(second.statistics[name], values[cut:], rtol=1e-5)


def test_the_command_follows_standard_input(run, tmp_path):
    STREAM.write_csv(tmp_path / "stream.csv")
    expected = cli_json("chart", "monitor", run, tmp_path / "stream.csv")
    result = cli("chart", "monitor", run, "-", "--json", input=STREAM.write_csv())
    assert json.loads(result.stdout) == expected | {"picture": None}
    assert "incident begins: row 40 (17:20)" in result.stderr
    text = cli("chart", "monitor", run, "-", "--picture", tmp_path / "p.png", input=STREAM.write_csv()).stdout
    assert "incident ends: row 40 (17:20) to row" in text and (tmp_path / "p.png").exists()


def test_after_a_bad_row_the_command_tells_where_the_state_stands(run, tmp_path):
    command = ["chart", "monitor", run, "-", "--state", tmp_path / "state"]
    cli(*command, input=STREAM[:45].write_csv())
    error = cli(*command, input=STREAM[:0].write_csv() + "17:25,1,broken,open\n", status=1).stderr
    assert "goes on at row 45" in error and "'broken'" in error


def test_a_state_of_another_chart_or_another_file_is_refused_and_kept(run, tmp_path):
    state, other = tmp_path / "state", fit_chart(rig(0, 100), chart="t2", runs=10)
    other.monitor(STREAM).save_state(state)
    with pytest.raises(RunError, match="state of another chart"):
        load_chart(run).monitor(STREAM, state=state)
    for content in (state.read_bytes()[:-1], b"my notes"):
        state.write_bytes(content)
        error = cli("chart", "monitor", run, "-", "--state", state, input=STREAM.write_csv(), status=1).stderr
        assert "is damaged, or no state" in error and state.read_bytes() == content
