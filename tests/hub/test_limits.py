"""Publications that take several commits. A reader may come after any of them, and any may fail."""

import contextlib
import io
import json
import shutil
import tempfile
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import polars as pl
import pytest
import yaml

from rlkit_data import compact, gc, load_dataset, publish, set_fields, verify
from rlkit_data.errors import StorageError
from rlkit_data.hub import tables, targets
from rlkit_data.store.manifest import manifest_path, read_manifest
from rlkit_data.store.storage import open_storage
from tests.episodes import assert_same_episodes, make_episode, write
from tests.hub import stand_in
from tests.hub.stand_in import NAME, URL
from tests.running import cli, python


@pytest.fixture
def small_commits(hub, monkeypatch):
    """Room for four tables of steps beside the manifest."""
    hub.limits.commit_files = 14
    monkeypatch.setattr(targets, "MOST_IN_A_COMMIT", 14)


def table(files, name):
    """As a reader that follows the card finds it."""
    configs = yaml.safe_load(files["README.md"].decode().split("---")[1])["configs"]
    (patterns,) = (config["data_files"] for config in configs if config["config_name"] == name)
    paths = [
        path
        for pattern in ([patterns] if isinstance(patterns, str) else patterns)
        for path in sorted(files)
        if fnmatch(path, pattern) and path.count("/") == pattern.count("/")
    ]
    return pl.concat(pl.read_parquet(io.BytesIO(files[path])) for path in paths)


def rewards_after_each_commit(hub, tmp_path):
    """Checks that each left a whole dataset, if any, with tables that agree with each other."""
    seen = []
    for files in hub.repos[NAME].commits.values():
        if any(path.startswith("revisions/") for path in files):
            with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
                for path, content in files.items():
                    Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, path).write_bytes(content)
                assert not verify(folder).damage
                rewards = load_dataset(folder).column("rewards").tolist()
            if "README.md" in files:
                steps, episodes = table(files, "steps"), table(files, "episodes")
                assert steps["episode"].unique(maintain_order=True).to_list() == episodes["episode"].to_list()
                seen.append((rewards, steps["rewards"].to_list()))
    return seen


def test_many_files_go_in_few_commits_with_the_manifest_last(hub, many):
    done = publish(many, NAME)
    *earlier, last = hub.repos[NAME].commits.values()
    assert hub.calls.count("commit") == -(-len(done.files) // 99) > 1 and done.commit == hub.repos[NAME].head
    assert not any("revisions/000001.json" in files or "README.md" in files for files in earlier)
    assert last.keys() == {*done.files, ".gitattributes"}


def test_after_every_commit_the_tables_are_those_of_the_latest_revision(hub, small_commits, walks, tmp_path):
    changes = [
        lambda: None,
        lambda: write(walks, map(make_episode, range(3, 9)), segment_bytes=1),
        lambda: write(walks, [make_episode(9)], segment_bytes=1),
        lambda: set_fields(walks, lambda episode: {"rewards": episode["rewards"] + 1}),
        lambda: compact(walks),
    ]
    commits = []
    for change in changes:
        change(), hub.wait()
        commits.append(publish(walks, NAME).commit)
    assert all(rewards == in_tables for rewards, in_tables in rewards_after_each_commit(hub, tmp_path))
    assert sum(path.startswith(("tables/", "packs/")) for path in hub.repos[NAME].files) == 4
    read = f"datasets.load_dataset('{NAME}', 'steps', split='train', revision='{commits[2]}')"
    episodes = python("-c", f"import datasets; {stand_in.NO_OTHER_HOSTS}; print({read}.to_dict()['episode'])")
    assert json.loads(episodes) == sorted(list(range(10)) * 5)


@pytest.mark.parametrize("fault", ["limit", "timeout"])
def test_a_publication_that_keeps_failing_ends_and_sends_nothing_twice(hub, many, fault):
    hub.limits.commits = 1
    if fault == "timeout":
        hub.faults["committed"] = lambda: stand_in.refuse(504)
    planned, failures = publish(many, NAME, dry_run=True).files, []
    for _ in range(5):
        hub.wait()
        try:
            publish(many, NAME)
        except StorageError as error:
            failures.append(str(error))
    assert len(failures) == (2 if fault == "limit" else 3) and sorted(hub.received) == sorted(planned)
    assert ("Wait an hour" if fault == "limit" else "Run again") in failures[0]
    assert_same_episodes(load_dataset(URL), load_dataset(many))


def test_a_replacement_goes_from_one_whole_dataset_to_the_other(hub, small_commits, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for path, count in ((old, 18), (new, 16)):
        for seed in range(2):
            write(path, [make_episode(seed + count)])
        while load_dataset(path).revision < count:  # More manifests than a commit holds.
            manifest = read_manifest(open_storage(path))
            following = replace(manifest, revision=manifest.revision + 1)
            (path / manifest_path(following.revision)).write_bytes(following.encode())
    publish(old, NAME)
    hub.limits.commits = 1
    for _ in range(20):  # Each run is cut short after one commit.
        hub.wait()
        with contextlib.suppress(StorageError):
            publish(new, NAME, replace=True)
    assert "already holds" in cli("publish", new, NAME, "--replace").stdout
    latest = [load_dataset(path).column("rewards").tolist() for path in (old, new)]
    assert all(
        rewards == in_tables in latest for rewards, in_tables in rewards_after_each_commit(hub, tmp_path)
    )
    published = {p: data for p, data in hub.repos[NAME].files.items() if p.startswith(("rev", "seg"))}
    assert published == {f.relative_to(new).as_posix(): f.read_bytes() for f in new.rglob("*") if f.is_file()}


def test_what_a_failed_publication_left_does_not_reach_the_tables(hub, small_commits, many, tmp_path):
    def fail_before_the_switch():
        if sum(path.startswith("tables/") for path in hub.repos[NAME].files) > 0:
            stand_in.refuse(500)

    hub.faults["commit"] = fail_before_the_switch
    cli("publish", many, NAME, status=1)
    hub.faults.clear(), compact(many), gc(many, keep=1)
    publish(many, NAME)
    rewards = load_dataset(many).column("rewards").tolist()
    assert table(hub.repos[NAME].files, "steps")["rewards"].to_list() == rewards


def test_files_are_made_and_sent_a_few_at_a_time(hub, many, tmp_path, monkeypatch):
    write_steps, sent = tables.write_steps, []

    def watched(dataset, path, **options):
        assert not list(path.parents[1].rglob("*.parquet"))
        sent.append(sum(blob.startswith(b"PAR1") for blob in hub.blobs.values()))
        write_steps(dataset, path, **options)

    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr(tables, "write_steps", watched)
    monkeypatch.setattr(targets, "HELD_BYTES", 5000)
    publish(many, NAME)
    assert len(sent) == 12 and all(made - count <= 2 for made, count in enumerate(sent))
    shutil.rmtree(tmp_path / "scratch")
    assert "TMPDIR" in cli("publish", many, "lab/other", "--dry-run", status=1).stderr


def test_limits_are_named_before_anything_is_sent(hub, many, monkeypatch):
    monkeypatch.setattr(targets, "COMMITS_AN_HOUR", 2)
    with pytest.warns(UserWarning, match="takes 3 commits"):
        publish(many, NAME, dry_run=True)
    monkeypatch.setattr(targets, "MOST_IN_A_FOLDER", 11)
    assert "12 entries in one folder" in cli("publish", many, NAME, status=1).stderr and not hub.blobs


def test_the_stand_in_refuses_a_commit_of_too_many_files(hub, many, monkeypatch):
    monkeypatch.setattr(targets, "MOST_IN_A_COMMIT", 100)
    assert "timed out" in cli("publish", many, NAME, status=1).stderr


def test_a_store_is_sent_only_what_has_not_arrived_whole(many, tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(many / "segments", copy / "segments")
    cut = next(copy.glob("segments/*/states/c.*"))
    cut.write_bytes(cut.read_bytes()[:-1])
    sent = [path for path in publish(many, copy).files if path.startswith("segments/")]
    assert sent == [cut.relative_to(copy).as_posix()] and not verify(copy).damage
