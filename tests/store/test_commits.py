"""What the searches in `search/` cannot reach: threads, locks, odd drives, and the cost of an operation."""

import errno
import os
import threading

import filelock
import numpy as np
import pytest

from rlkit_data import (
    DatasetWriter,
    RlkitError,
    compact,
    convert,
    gc,
    load_dataset,
    merge,
    set_fields,
    verify,
)
from rlkit_data.errors import DatasetNotFoundError
from rlkit_data.export import export
from rlkit_data.store import lookup, marks, shards, transaction, verification
from rlkit_data.store.storage import LocalStorage
from tests.episodes import make_episode, write, write_in_a_race, write_pickles
from tests.running import cli, wait_until


def relabel(episode):
    return {"rewards": np.ones(episode.num_steps)}


@pytest.mark.parametrize("code", ["EPERM", "ENOTSUP", "EOPNOTSUPP"])
def test_a_drive_without_links_takes_racing_writers(tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(getattr(errno, code), "not here")

    monkeypatch.setattr(errno, "ENOTSUP", 45)  # as on macOS
    monkeypatch.setattr(os, "link", refuse)
    write_in_a_race(tmp_path, 3)
    assert sorted(load_dataset(tmp_path).episodes["seed"]) == [0, 1, 2]


def test_gc_between_the_making_and_the_taking_of_a_lock_does_not_orphan_the_writer(tmp_path, monkeypatch):
    write(tmp_path, [make_episode()])
    acquire = filelock.FileLock.acquire

    def lose_the_file(lock, *arguments, **options):
        monkeypatch.undo()
        acquire(lock, *arguments, **options)
        os.unlink(lock.lock_file)  # noqa: PTH108

    monkeypatch.setattr(filelock.FileLock, "acquire", lose_the_file)
    with DatasetWriter(tmp_path, segment_bytes=1) as writer:
        writer.add(make_episode(1)), writer.add(make_episode(2))
        assert gc(tmp_path).segments == []
    assert len(load_dataset(tmp_path)) == 3


def test_a_slow_commit_gets_its_turn_beside_a_writer_that_never_pauses(tmp_path):
    write(tmp_path, [make_episode()])
    stop, commits = threading.Event(), []

    def collect():
        with DatasetWriter(tmp_path) as writer:
            while not stop.is_set():
                writer.add(make_episode())
                commits.append(writer.commit())

    def slowly(episode):
        """Lets the other writer in, unless that is waiting for its turn."""
        before = len(commits)
        wait_until(lambda: len(commits) > before or any(tmp_path.glob("segments/*.turn")))
        return relabel(episode)

    thread = threading.Thread(target=collect)
    thread.start()
    try:
        revision = set_fields(tmp_path, slowly)
    finally:
        stop.set()
        thread.join()
    assert revision > 2 and set(load_dataset(tmp_path, revision).episodes["return"]) == {5}
    assert len(load_dataset(tmp_path)) == 1 + len(commits)


def test_upkeep_gives_up_beside_a_writer_that_takes_no_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(marks, "TURN_SECONDS", 0)
    monkeypatch.setattr(transaction, "_MOST_LOSSES", 2)
    write(tmp_path, [make_episode()])
    with pytest.raises(RlkitError, match="committed first 2 times"):
        set_fields(tmp_path, lambda episode: write(tmp_path, [make_episode()]) and relabel(episode))
    assert 5 not in load_dataset(tmp_path).episodes["return"].to_list() and gc(tmp_path).segments == []


def test_set_fields_keeps_the_schema_of_a_rival_that_changed_another_field(tmp_path):
    write(tmp_path, [make_episode(value=np.ones(5))])
    rivals = [lambda: set_fields(tmp_path, lambda episode: {"value": np.full(5, 3, np.int8)})]

    def overtaken(episode):
        while rivals:
            rivals.pop()()
        return relabel(episode)

    set_fields(tmp_path, overtaken)
    dataset = load_dataset(tmp_path)
    assert dataset.schema.fields["value"].dtype == dataset[0]["value"].dtype.name == "int8"


def test_gc_names_the_pin_that_kept_a_revision(tmp_path):
    for _ in range(3):
        write(tmp_path, [make_episode()])
    storage = LocalStorage(str(tmp_path))
    with storage.lease("0123456789ab"):
        storage.mark("segments/0123456789ab.2.pin")
        done = cli("gc", tmp_path, "--keep", 1)
    assert "deleted 1 revision" in done.stdout and "segments/0123456789ab.2.pin" in done.stderr
    assert gc(tmp_path, keep=1).revisions == [2] and not list(tmp_path.glob("segments/*.*"))


def test_what_gc_expires_under_a_reader_is_not_called_damage(tmp_path, monkeypatch):
    for _ in range(2):
        opened = write(tmp_path, [make_episode()])
    compact(tmp_path)
    check = verification.checked_content
    monkeypatch.setattr(verification, "checked_content", lambda *a: gc(tmp_path, keep=1) and check(*a))
    assert not verify(tmp_path).damage
    with pytest.raises(DatasetNotFoundError, match="has expired revision 2"):
        opened[0]


def test_a_copy_gets_an_id_of_its_own_however_it_comes(tmp_path):
    original = write(tmp_path / "a", [make_episode(0), make_episode(1)])
    ids = original.episodes["episode_id"].to_list()
    with DatasetWriter(tmp_path / "raced") as writer:
        writer.add(original[0])
        write(tmp_path / "raced", original)
    merge([original[[0, 1, 0]]], tmp_path / "merged")
    export(original[:1], tmp_path / "first.pkl", to="pickle")
    assert "under a new id" in convert(tmp_path / "first.pkl", tmp_path / "a").warnings[0]
    for name in ("a", "raced", "merged"):
        dataset = load_dataset(tmp_path / name)
        *kept, copy = dataset.episodes["episode_id"]
        assert kept == ids and copy not in ids and dataset[2] == dataset[0]


def test_episodes_compare_by_content(tmp_path):
    fields = make_episode(value=np.full(5, np.nan), game_states=[{"map": np.eye(2), "at": (1, np.nan)}] * 5)
    fields["states"] = {"grid": np.ones((6, 2))}
    changes = [{}, {}, {"value": np.ones(5)}, {"game_states": [{"map": np.eye(2), "at": [1, np.nan]}] * 5}]
    changes += [{"states": {"grid": np.r_[np.ones((5, 2)), np.zeros((1, 2))]}}, {"more": np.ones(5)}]
    with DatasetWriter(tmp_path) as writer:
        for change in changes:
            writer.add(fields | change, {"goal": np.ones(2)})
        writer.add(fields, {"goal": np.ones(3)})
    dataset = load_dataset(tmp_path)
    assert [episode == dataset[0] for episode in dataset] == [True, True] + [False] * 5
    assert dataset[0] == dict(dataset[0]) and dataset[0] != 0 and dataset[1] in dataset


def test_a_small_commit_reads_no_large_segment(tmp_path, monkeypatch):
    for _ in range(7):
        write(tmp_path, [make_episode(length=200)], segment_bytes=100_000)  # Together they would fill one.
    monkeypatch.setattr(LocalStorage, "read_part", None)
    assert len(write(tmp_path, [make_episode()], segment_bytes=100_000)) == 8


def test_adding_to_a_large_dataset_reads_only_the_indexes_that_bear_on_it(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(lookup, "_WORTH_CACHING", 2)
    source, output = tmp_path / "in", tmp_path / "d"
    for first in (0, 2, 4, 6):
        convert(write_pickles(source, 2, first=first), output, workers=1)
    stranger, stored = write(tmp_path / "other", [make_episode()])[0], load_dataset(output)[2]
    first, second, *others = (segment.index_file for segment in load_dataset(output)._view.snapshot.segments)
    read, whole = [], shards.ArrayReader.whole
    monkeypatch.setattr(
        shards.ArrayReader, "whole", lambda self, file: read.append(file) or whole(self, file)
    )
    write(output, [stranger])
    read.clear()
    assert convert(source / "episode_000000.pt", output).skipped == 1
    assert convert(write_pickles(tmp_path / "new", 1, first=9), output).episodes == 1
    write(output, [stored])
    assert {first, second} <= set(read) and not set(others) & set(read)
    assert load_dataset(output).episodes["episode_id"].n_unique() == 11


@pytest.mark.parametrize("fields", [5, 60])
def test_episodes_in_order_decode_each_chunk_once_however_many_fields(tmp_path, monkeypatch, fields):
    extra = {f"sensor{number}": np.ones(5) for number in range(fields)}
    dataset, decoded = write(tmp_path, [make_episode(**extra)] * 4), []
    decompress = shards.blosc.decompress
    monkeypatch.setattr(shards.blosc, "decompress", lambda *a: decoded.append(decompress(*a)))
    assert len(list(dataset)) == 4 and len(decoded) == fields + 6  # the standard five, and the metadata
