"""Folders: order, stray files, running again, and runs that race, die or fill the disk."""

import os
import resource
import subprocess

import numpy as np
import psutil
import pytest

from rlkit_data import convert, gc, load_dataset, verify
from rlkit_data.conversion import destination, tasks
from tests.episodes import assert_same_episodes, dump, make_episode, teacher_episode, write_pickles
from tests.running import COMMAND, cli, cli_json, wait_until


def sources(path):
    return load_dataset(path).episodes["source"].to_list()


def test_files_come_in_natural_order_and_strays_are_ignored(tmp_path):
    names = ["Ep2.pkl", "ep9.pt", "ep10.pt", "ep0011.pkl", "run2/ep1.pt", "run10/ep 1 é.pt", "unnamed"]
    for seed, name in enumerate(names):
        dump(tmp_path / "in" / name, make_episode(seed))
    for name in (
        ".DS_Store",
        "._ep9.pt",
        "notes.txt",
        "train.log",
        "__MACOSX/ep1.pt",
        ".git/x.pt",
        "args.json",
    ):
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "in" / name).write_bytes(b"(dp stray\n")
    (tmp_path / "in/run2/loop").symlink_to(tmp_path / "in")
    output = tmp_path / "in/out.rlkit"
    assert "ignored 7 stray files" in cli("convert", tmp_path / "in", "-o", output).stderr
    assert sources(output) == names
    assert "nothing new" in cli("convert", tmp_path / "in", "-o", output).stdout


def test_a_file_name_that_is_not_text_converts(tmp_path):
    dump(tmp_path / "in" / os.fsdecode(b"caf\xe9\x1b.pkl"), make_episode())
    dump(tmp_path / "in" / os.fsdecode(b"bad\xe9\x1b.pkl"), 3)
    assert "\x1b" not in cli("convert", tmp_path / "in", "-o", tmp_path / "d", status=3).stderr
    assert sources(tmp_path / "d")[0].startswith("caf")


def test_running_again_adds_only_what_is_new(tmp_path):
    source, output = write_pickles(tmp_path / "in", 3), tmp_path / "d"
    convert(source, output)
    assert (convert(source, output).revision, load_dataset(output).revision) == (None, 1)
    report = convert(write_pickles(source, 2, first=7).rename(tmp_path / "moved"), output)
    assert (report.revision, report.episodes, report.skipped, len(load_dataset(output))) == (2, 2, 3, 5)
    cli("compact", output)
    assert convert(tmp_path / "moved", output).skipped == 5


def test_a_second_folder_with_the_same_names_adds_unless_it_replaces(tmp_path):
    first, second = write_pickles(tmp_path / "a", 3), write_pickles(tmp_path / "b", 2, length=4)
    for name in ("added", "replaced"):
        cli("convert", first, "-o", tmp_path / name)
    assert "--replace" in cli("convert", second, "-o", tmp_path / "added").stderr
    assert load_dataset(tmp_path / "added").episodes["length"].to_list() == [5, 5, 5, 4, 4]
    for name in ("added", "replaced"):
        assert "replaced 2 episodes" in cli("convert", second, "-o", tmp_path / name, "--replace").stdout
        assert load_dataset(tmp_path / name).episodes["length"].to_list() == [5, 4, 4]
        assert len(load_dataset(tmp_path / name, 1)) == 3
    assert convert(second, tmp_path / "replaced", replace=True).revision is None


def test_a_rejected_file_replaces_nothing(tmp_path):
    source = write_pickles(tmp_path / "in", 2)
    convert(source, tmp_path / "d")
    (source / "episode_000000.pt").write_bytes(b"")
    cli("convert", source, "-o", tmp_path / "d", "--replace", status=3)
    assert len(load_dataset(tmp_path / "d")) == 2


def test_a_forgotten_time_limit_is_pointed_out_and_can_be_put_right(tmp_path):
    source, output = write_pickles(tmp_path / "in", 4, length=9), tmp_path / "d"
    write_pickles(source, 2, first=4)
    assert "--time-limit 9 --replace" in cli("convert", source, "-o", output).stderr
    ids = load_dataset(output).episodes["episode_id"]
    assert "other options" in cli("convert", source, "-o", output, "--time-limit", 9).stderr
    assert "warning" not in cli("convert", source, "-o", output, "--time-limit", 9, "--replace").stderr
    info = cli_json("info", output)
    assert (info["episodes"], info["terminated"], info["truncated"], info["revision"]) == (6, 2, 4, 2)
    assert load_dataset(output).episodes["episode_id"].equals(ids)
    assert "longer than" in cli("convert", source, "-o", tmp_path / "e", "--time-limit", 8).stderr


def test_a_named_schema_can_be_asked_for(tmp_path):
    bare = {key: value for key, value in teacher_episode().items() if key != "game_states"}
    source = dump(tmp_path / "e.pt", bare)
    for flags, name in (([], None), (["--schema", "bomberman", "--from", "pickle"], "bomberman")):
        cli("convert", source, "-o", tmp_path / str(name), *flags)
        assert cli_json("info", tmp_path / str(name))["schema"] == name
    other = dump(tmp_path / "v.pt", make_episode())
    assert (
        "do not fit" in cli("convert", other, "-o", tmp_path / "x", "--schema", "bomberman", status=1).stderr
    )
    cli("convert", source, "-o", tmp_path / "x", "--schema", "chess", status=2)


def test_workers_give_what_one_process_gives(tmp_path, monkeypatch):
    """Two tasks meet a new field in different shapes, and the earlier one's stands."""
    monkeypatch.setattr(tasks, "_WORTH_A_PROCESS", (1, 1))
    monkeypatch.setattr(destination, "infer_schema", lambda inputs, settings: None)
    source = write_pickles(tmp_path / "in", 12)
    dump(source / "episode_000001.pt", make_episode(1, value=np.ones(5)))
    dump(source / "episode_000010.pt", make_episode(10, value=np.ones((5, 2))))
    serial, parallel = (convert(source, tmp_path / str(workers), workers=workers) for workers in (1, 2))
    assert serial == parallel and [entry.source for entry in serial.rejected] == ["episode_000010.pt"]
    assert_same_episodes(load_dataset(tmp_path / "2"), load_dataset(tmp_path / "1"))
    assert len(list((tmp_path / "2/segments").iterdir())) == cli_json("info", tmp_path / "2")["segments"] == 2


@pytest.mark.parametrize("overlap", [5, 2])
def test_racing_runs_add_each_file_once(tmp_path, monkeypatch, overlap):
    source, rival = write_pickles(tmp_path / "in", 5), write_pickles(tmp_path / "rival", overlap)
    run = destination._run

    def lose_the_race(*arguments):
        monkeypatch.setattr(destination, "_run", run)
        convert(rival, tmp_path / "d")
        return run(*arguments)

    monkeypatch.setattr(destination, "_run", lose_the_race)
    report = convert(source, tmp_path / "d")
    assert (report.episodes, report.skipped) == (5 - overlap, overlap)
    assert sources(tmp_path / "d") == sorted(path.name for path in source.iterdir())
    assert gc(tmp_path / "d").segments == []


def test_racing_processes_add_a_folder_once(tmp_path):
    command = [*COMMAND, "convert", write_pickles(tmp_path / "in", 20), "-o", tmp_path / "d"]
    assert [run.wait() for run in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert len(load_dataset(tmp_path / "d")) == 20


def test_a_killed_run_leaves_the_last_revision_and_no_process(tmp_path):
    source, output = write_pickles(tmp_path / "in", 2, teacher_episode), tmp_path / "d"
    convert(source, output)
    write_pickles(source, 400, teacher_episode, first=2)
    run = subprocess.Popen(
        [*COMMAND, "convert", source, "-o", output, "--workers", "3"], stderr=subprocess.DEVNULL
    )
    wait_until(
        lambda: len(list(output.glob("segments/*/zarr.json"))) > 1 or len(list(output.glob("*/*-*"))) > 1
    )
    workers = psutil.Process(run.pid).children(recursive=True)
    run.kill(), run.wait()
    wait_until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    assert workers and len(load_dataset(output)) in (2, 402) and not verify(output).damage
    convert(source, output, workers=1), gc(output)
    assert len(set(sources(output))) == len(sources(output)) == 402
    assert len(list((output / "segments").iterdir())) == cli_json("info", output)["segments"]


def test_a_full_disk_changes_nothing_and_the_next_run_finishes(tmp_path):
    source, output = write_pickles(tmp_path / "in", 2, shape=(2000,)), tmp_path / "d"
    convert(source, output)
    before = sorted(output.rglob("*"))
    command = [*COMMAND, "convert", write_pickles(source, 5, first=2, shape=(2000,)), "-o", output]
    full = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1 and "Free some space" in full.stderr and "Traceback" not in full.stderr
    assert sorted(output.rglob("*")) == before
    assert convert(source, output).episodes == 5
