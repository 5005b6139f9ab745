"""Parquet and pickle come back unchanged; and what every export has in common."""

import json
import pickle
import resource
import subprocess

import numpy as np
import polars as pl
import pytest

from rlkit_data import convert, load_dataset
from rlkit_data.export import TARGETS, export
from tests.converters.showdown import logs
from tests.episodes import assert_same, assert_same_episodes, dump, make_episode, write
from tests.export.samples import SAMPLES, continuous, teacher
from tests.running import COMMAND, cli

LOSSLESS = [("parquet", "out"), ("parquet", "out.parquet"), ("pickle", "out.pkl")]


def battles(path):
    logs.save(path.with_name("battle.json"), logs.vgc())
    convert(path.with_name("battle.json"), path)
    return load_dataset(path)


def assert_comes_back(dataset, folder, to, name):
    assert export(dataset, folder / name, to=to) == []
    report = convert(folder / name, folder / "back", strict=True)
    back = load_dataset(folder / "back")
    assert_same_episodes(back, dataset)
    assert back.schema == dataset.schema and back.episodes.equals(dataset.episodes) and not report.ignored


@pytest.mark.parametrize(("to", "name"), LOSSLESS)
@pytest.mark.parametrize("make", [*SAMPLES, battles])
def test_everything_comes_back(tmp_path, monkeypatch, make, to, name):
    monkeypatch.setattr("rlkit_data.export.tables._MOST_BLOCK_ROWS", 7)
    monkeypatch.setattr("rlkit_converters.reading.containers.tables.parquet_files._FRAME_BYTES", 2000)
    assert_comes_back(make(tmp_path / "d")[::-1], tmp_path, to, name)


@pytest.mark.parametrize(("to", "name"), LOSSLESS[1:])
def test_a_real_archive_comes_back(tmp_path, archive, to, name):
    convert(archive("eleven_channels"), tmp_path / "d", workers=1)
    assert_comes_back(load_dataset(tmp_path / "d")[:3], tmp_path, to, name)


def test_a_pickle_is_a_plain_list_of_dicts(tmp_path):
    dataset = teacher(tmp_path / "d")
    cli("export", tmp_path / "d", "--to", "pickle", "-o", tmp_path / "out")
    loaded = pickle.loads((tmp_path / "out").read_bytes())
    assert [episode.pop("rlkit_data")["episode_id"] for episode in loaded] == [e.episode_id for e in dataset]
    assert_same(loaded, [dict(episode) for episode in dataset])


def test_an_export_takes_map_and_its_own_dataset_warns_of_copies(tmp_path):
    dataset = teacher(tmp_path / "d")
    export(dataset, tmp_path / "out", to="parquet")
    cli("convert", tmp_path / "out", "-o", tmp_path / "lean", "--map", "game_states=")
    lean = load_dataset(tmp_path / "lean")[0]
    assert "game_states" not in lean and lean.episode_id != dataset[0].episode_id
    assert "3 of the new episodes were in" in cli("convert", tmp_path / "out", "-o", tmp_path / "d").stderr


def test_an_edited_or_newer_export_is_refused(tmp_path):
    export(continuous(tmp_path / "d"), tmp_path / "out.parquet", to="parquet")
    steps, mark = (
        pl.read_parquet(tmp_path / "out.parquet"),
        pl.read_parquet_metadata(tmp_path / "out.parquet"),
    )
    newer = json.dumps(json.loads(mark["rlkit_data"]) | {"version": 2})
    for cause, table, text in (
        ("filtered or sorted", steps.filter(pl.col("step") != 1), mark["rlkit_data"]),
        ("newer release", steps, newer),
        ("is damaged", steps, '{"version": 1}'),
    ):
        table.write_parquet(tmp_path / "f", metadata={"rlkit_data": text})
        assert cause in cli("convert", tmp_path / "f", "-o", tmp_path / "e", status=1).stderr
    dump(tmp_path / "g", [make_episode(rlkit_data={"version": 2})])
    assert "newer release" in cli("convert", tmp_path / "g", "-o", tmp_path / "e", status=1).stderr


@pytest.mark.parametrize("name", ["v1.parquet", "v1.pkl"])
def test_frozen_exports_keep_converting(tmp_path, request, name):
    convert(request.path.with_name("frozen") / name, tmp_path / "d", strict=True)
    hashes = json.loads((request.path.with_name("frozen") / "v1.json").read_text())
    assert dict(load_dataset(tmp_path / "d").episodes.select("episode_id", "content_hash").rows()) == hashes


@pytest.mark.parametrize("to", TARGETS)
def test_nothing_is_overwritten_unasked(tmp_path, to):
    continuous(tmp_path / "d")
    command = ["export", tmp_path / "d", "--to", to, "-o"]
    assert "4 episodes (20 steps)" in cli(*command, tmp_path / "out").stdout
    assert "--overwrite" in cli(*command, tmp_path / "out", status=1).stderr
    cli(*command, tmp_path / "out", "--overwrite")
    assert "no part of an export" in cli(*command, tmp_path, "--overwrite", status=1).stderr
    assert "inside the dataset" in cli(*command, tmp_path / "d/x", "--overwrite", status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d", "out"]


@pytest.mark.parametrize("to", ["parquet", "d4rl", "minari"])
def test_a_full_disk_leaves_nothing(tmp_path, to):
    write(tmp_path / "d", [make_episode(length=50, shape=(2000,), rewards=np.ones(50))])
    full = subprocess.run(
        [*COMMAND, "export", tmp_path / "d", "--to", to, "-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1 and "free space" in full.stderr and "Traceback" not in full.stderr, (
        full.stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["d"]
