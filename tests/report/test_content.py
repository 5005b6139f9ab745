"""What the report holds, and that it stays small."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit_data import DatasetWriter, RlkitError, convert, load_dataset, write_report
from rlkit_data.report import histograms, overview, samples
from rlkit_data.report.bounds import encoded
from tests.converters.showdown import logs
from tests.episodes import make_episode, write
from tests.running import cli


def content(dataset, folder, **options):
    text = write_report(dataset, folder / "report.html", **options).read_text()
    return json.loads(re.search(r'application/json">(.*?)</script>', text)[1])


def test_the_command_writes_one_file_and_replaces_only_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("data", [make_episode()])
    for _ in range(2):
        assert cli("report", "data").stdout.startswith("report.html: ")
    page = (tmp_path / "report.html").read_text()
    assert str(tmp_path) not in page and re.findall(r"https?://[^\"]*", page) == [
        "http://www.w3.org/2000/svg"
    ]
    (tmp_path / "mine.html").write_text("mine")
    assert "--overwrite" in cli("report", "data", "-o", "mine.html", status=1).stderr
    assert "from 0 to 0" in cli("report", "data", "-o", "other.html", "--play", 1, status=1).stderr
    assert "is a folder" in cli("report", "data", "-o", "data", "--overwrite", status=1).stderr
    assert (tmp_path / "mine.html").read_text() == "mine" and len(list(tmp_path.iterdir())) == 3
    with pytest.raises(RlkitError, match="no episodes"):
        write_report(load_dataset("data")[:0], "empty.html")


@given(st.lists(st.floats(-1e280, 1e280) | st.integers(-100, 100), min_size=1, max_size=40))
def test_a_histogram_counts_every_value_once(values):
    chart = histograms.binned("x", np.array(values, float), "steps")
    assert (
        sum(chart["counts"]) == len(values)
        and len(chart["counts"]) == len(chart["labels"]) <= histograms.BINS
    )
    assert chart["counts"][0] and chart["counts"][-1] and encoded(chart)


def test_evenly_spread_whole_numbers_show_no_peaks():
    chart = histograms.binned("length", np.arange(1, 45), "episodes")
    assert set(chart["counts"]) == {2} and chart["labels"][-1] == "43 to 44"


def test_large_states_are_cut_to_the_budget(tmp_path):
    rng = np.random.default_rng(0)
    states = {
        "camera": rng.integers(256, size=(40, 300, 200, 3), dtype=np.uint8),
        "wide": rng.random((40, 5000)),
    }
    (sample,) = content(write(tmp_path / "data", [make_episode(length=40) | {"states": states}]), tmp_path)[
        "samples"
    ]
    assert (
        len(encoded(sample)) < samples.SAMPLE_BYTES + 1000
        and 5 < len(sample["steps"]) == sample["frames"] < 40
    )
    titles = [panel["title"] for panel in sample["panels"]]
    assert titles == ["states/camera, shrunk 3 times", "states/wide, 24 of 5,000 features"]


def test_a_long_table_keeps_the_extremes_and_fits_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "TABLE_BYTES", 100_000)
    with DatasetWriter(tmp_path / "data") as writer:
        for number in range(400):
            metadata = {f"key {key}": "<" * 1000 for key in range(20)}
            writer.add({"states": [number], "actions": [0], "rewards": [(number - 123) ** 2]}, metadata)
    report = content(tmp_path / "data", tmp_path, play=[77])
    table, played = report["table"], [sample["episode"] for sample in report["samples"]]
    assert len(encoded(table["rows"])) <= 100_000 and table["total"] == 400 and len(table["columns"]) == 17
    assert played[0] == 77 and {123, 399} <= set(played) <= {row[0] for row in table["rows"]}


@pytest.mark.parametrize(
    "episode",
    [
        {"states": np.full((2, 2, 4, 4), np.nan), "actions": [[0, 1], [1, 2]]},
        {"states": np.array([[np.inf, 1e300]] * 2), "actions": [1e300, -1e300], "rewards": [1e280, 0]},
        {"states": np.ones((2, 4, 8, 8, 3), bool), "actions": [True, False]},
        {"states": np.ones((2, 40, 3, 3), np.float16), "actions": np.ones((2, 3, 20), np.float16)},
        {"states": np.ones(2, complex), "actions": [-1, -1], "action_known": [False, False]},
        {"states": np.zeros((2, 3, 900)), "actions": [-5, 2**40]},
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_data_still_gives_a_report(episode, tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.add(episode, {"loss": float("nan"), "seed": 2**62 + 1})
    report = content(tmp_path / "data", tmp_path)
    assert len(report["samples"][0]["steps"]) == 2 and report["table"]["rows"][0][4:] == [
        "nan",
        str(2**62 + 1),
    ]


def test_a_battle_without_names_among_its_features_is_still_told(tmp_path):
    source = logs.save(tmp_path / "battle.log.json", logs.singles())
    convert(source, tmp_path / "data", workers=1, flags={"features": "simple"})
    sample = content(tmp_path / "data", tmp_path)["samples"][0]
    assert "▶ Pokémon 1" in sample["panels"][0]["texts"][1]
    assert sample["steps"][1]["action"] == "switch to Pokémon 2"
