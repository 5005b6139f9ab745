"""Many replays in one table."""

import csv
import gzip
import io
import json

import polars as pl
import pytest

from rlkit_converters import showdown
from rlkit_data import convert, load_dataset
from rlkit_data.converter import Rejected
from rlkit_data.episode import Episode
from tests.converters.showdown import logs
from tests.converters.showdown.test_files import assert_same, read, tarred, zipped
from tests.running import cli

LOG = (
    "\n".join(logs.singles()["log"])
    .replace("|1500", "|")
    .replace("|1400", "|")
    .replace("Pikachu|Volt", 'Pi"k,a|Volt')
)
ROWS = [
    {"id": f"gen9ou-{n}", "formatid": "gen9ou", "rating": rating, "log": LOG, "views": 3}
    for n, rating in enumerate([1100, None, 1700])
]


def as_jsonl(rows=ROWS):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_csv(rows=ROWS, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_parquet(rows=ROWS):
    pl.DataFrame(rows).write_parquet(buffer := io.BytesIO(), row_group_size=2)
    return buffer.getvalue()


DUMPS = {
    "jsonl": as_jsonl(),
    "jsonl with blank lines and a mark": b"\xef\xbb\xbf" + as_jsonl().replace(b"}\n", b"}\r\n\r\n"),
    "jsonl with NaN": as_jsonl([row | {"inputlog": float("nan")} for row in ROWS]),
    "json list": json.dumps(ROWS, indent=1).encode(),
    "csv": as_csv(),
    "csv with semicolons and a title": b"Replays\n" + as_csv(delimiter=";").replace(b"log", b"Log", 1),
    "csv with thousands": as_csv([row | {"rating": row["rating"] and f"{row['rating']:,}"} for row in ROWS]),
    "tsv in utf-16": as_csv(delimiter="\t").decode().encode("utf-16"),
    "csv with written line ends": as_csv([row | {"log": LOG.replace("\n", "\\n")} for row in ROWS]),
    "parquet": as_parquet(),
    "parquet with lists of lines": as_parquet([row | {"log": LOG.split("\n")} for row in ROWS]),
    "jsonl.gz": gzip.compress(as_jsonl()),
    "csv in a tar": tarred({"a.csv": as_csv()}),
    "parquet in a zip": zipped({"a.parquet": as_parquet()}),
}


@pytest.mark.parametrize("form", DUMPS)
def test_each_row_is_a_battle_with_its_rating_and_format(tmp_path, form):
    episodes = read(tmp_path, DUMPS[form])
    assert_same(episodes, read(tmp_path, LOG.encode()) * 3)
    found = [tuple(map(episode.metadata.get, ("battle", "format", "rating"))) for episode in episodes[::2]]
    assert found == [("gen9ou-0", "gen9ou", 1100), ("gen9ou-1", "gen9ou", None), ("gen9ou-2", "gen9ou", 1700)]


@pytest.mark.parametrize(
    ("data", "place", "cause"),
    [
        (as_jsonl() + b'{"log": "|sta', "line 4", "cut off"),
        (as_jsonl() + b"[1]", "line 4", "no JSON object"),
        (as_csv() + b'x,y,1,"|start\n|tu', "row 4", "cut off"),
        (as_csv() + b"x,y\n", "row 4", "2 cells for 5 columns"),
        (as_parquet([*ROWS, ROWS[0] | {"log": None}]), "row 4", "'log' is missing"),
    ],
)
def test_a_bad_row_is_named_and_the_others_land(tmp_path, data, place, cause):
    *episodes, rejected = read(tmp_path, data)
    assert [type(item) for item in (*episodes, rejected)] == [Episode] * 6 + [Rejected]
    assert rejected.source.endswith(place) and cause in rejected.reason


@pytest.mark.parametrize("write", [as_jsonl, as_csv, as_parquet])
def test_a_table_with_other_logs_is_not_claimed(tmp_path, write):
    (tmp_path / "table").write_bytes(write([{"state": 1, "action": 0, "log": "started"}] * 2))
    assert not showdown.sniff(tmp_path / "table")


def test_min_rating_keeps_the_players_who_reach_it(tmp_path):
    (tmp_path / "dump").write_bytes(as_jsonl([*ROWS, {"log": logs.singles()["log"]}]))
    report = convert(tmp_path / "dump", tmp_path / "out", flags={"min-rating": 1450})
    assert load_dataset(tmp_path / "out").episodes["rating"].to_list() == [1700, 1700, 1500]
    assert any("--min-rating" in note for note in report.notes)
    assert (
        "--min-rating"
        in cli("convert", tmp_path / "dump", "--dry-run", "--min-rating", "high", status=1).stderr
    )


def test_a_dump_of_mixed_formats_fills_a_dataset_for_each_once(tmp_path):
    (tmp_path / "dump").write_bytes(as_jsonl([*ROWS, {"log": logs.vgc()["log"]}, {"log": "nothing"}]))
    report = convert(tmp_path / "dump", tmp_path / "out")
    assert (report.episodes, report.others[str(tmp_path / "out-vgc")].episodes, len(report.rejected)) == (
        6,
        2,
        1,
    )
    assert convert(tmp_path / "dump", tmp_path / "out").revision is None
    assert len(load_dataset(tmp_path / "out-vgc")) == 2
