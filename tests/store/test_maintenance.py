import subprocess
import sys

import numpy as np
import pytest

from rlkit_data import DatasetWriter, compact, gc, load_dataset, set_fields, verify
from rlkit_data.errors import DatasetNotFoundError, FormatError
from tests.episodes import assert_same, assert_same_episodes, make_episode, teacher_episode, write
from tests.running import ROOT, cli, cli_json

KILLED_WRITER = """
import os, sys
from rlkit_data import DatasetWriter
from tests.episodes import teacher_episode
with DatasetWriter(sys.argv[1], segment_bytes=1) as writer:
    for seed in range(3):
        writer.add(teacher_episode(seed))
    os._exit(9)
"""


@pytest.fixture
def path(tmp_path):
    for seed in range(3):
        write(tmp_path / "d", [teacher_episode(seed) | ({"value": np.ones(6)} if seed == 1 else {})])
    return tmp_path / "d"


def folders(path):
    return len(list((path / "segments").iterdir()))


def test_compact_keeps_episodes_ids_and_hashes_and_deletes_nothing(path):
    assert "revision 4" in cli("compact", path).stdout
    before, after = load_dataset(path, 3), load_dataset(path)
    assert_same_episodes(after, before)
    assert after.episodes.equals(before.episodes)
    assert (cli_json("info", path)["segments"], folders(path)) == (1, 4)
    assert compact(path) is None


def test_gc_expires_revisions_only_when_asked(path):
    compact(path)
    assert gc(path).bytes == 0
    assert "would delete 3 revisions and 3 segments" in cli("gc", path, "--keep", 1, "--dry-run").stdout
    assert len(load_dataset(path, 1)) == 1
    cli("gc", path, "--keep", 1)
    assert folders(path) == 1 and not verify(path).damage
    with pytest.raises(DatasetNotFoundError):
        load_dataset(path, 3)
    assert write(path, [teacher_episode()]).revision == 5


def test_gc_removes_what_a_killed_writer_left(path):
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, path], cwd=ROOT).returncode == 9
    assert folders(path) > 3 and len(load_dataset(path)) == 3 and not verify(path).damage
    assert len(gc(path).segments) == 2
    assert folders(path) == 3 and not verify(path).damage


def test_gc_spares_a_running_writer(path):
    with DatasetWriter(path, segment_bytes=1) as writer:
        for seed in range(3):
            writer.add(teacher_episode(seed))
        assert cli("gc", path, "--keep", 1).stdout.count("2 revisions and 0 segments") == 1
    assert len(load_dataset(path)) == 6 and not verify(path).damage


def test_log_lists_the_revisions_newest_first(path):
    write(path, [teacher_episode(), teacher_episode()], message="night run")
    latest, *earlier = cli_json("log", path)["revisions"]
    assert (latest["revision"], latest["added"], latest["episodes"], len(earlier)) == (4, 2, 5, 3)
    assert "5 episodes (+2 -0)  write night run" in cli("log", path).stdout


def test_an_overlay_replaces_and_adds_fields_without_rewriting_the_states(path):
    revision = set_fields(path, lambda e: {"rewards": np.ones(6, np.float32), "raw_rewards": e["rewards"]})
    before, after = load_dataset(path, 3), load_dataset(path, revision)
    assert len(list(path.glob("segments/*/states"))) == 3
    for old, new in zip(before, after, strict=True):
        assert_same(new["raw_rewards"], old["rewards"])
        assert_same(new["game_states"], old["game_states"])
        assert new.episode_id == old.episode_id and ("value" in new) == ("value" in old)
    assert after.episodes["return"].to_list() == [6, 6, 6] and cli_json("info", path)["reward_sum"] == 18
    assert not set(after.episodes["content_hash"]) & set(before.episodes["content_hash"])
    assert all((batch["rewards"] == 1).all() for batch in after.transitions(4))

    expected, table = list(after), after.episodes
    gc(path, keep=1)
    assert_same_episodes(load_dataset(path), expected)
    compact(path), gc(path, keep=1)
    assert folders(path) == 1 and load_dataset(path).episodes.equals(table)


def test_the_alias_follows_corrected_actions_and_so_does_an_inferred_space(tmp_path):
    write(tmp_path, [make_episode(actions=np.array([1, 2, 3, 4, 4]))] * 2)
    set_fields(tmp_path, lambda episode: {"actions": (episode["actions"] - 1).astype(np.int8)})
    dataset = load_dataset(tmp_path)
    for name in ("actions", "teacher_actions"):
        assert_same(dataset.column(name), np.int8([0, 1, 2, 3, 3] * 2))
    assert dataset.schema.action_space.n == 4 and not list(tmp_path.glob("segments/*/teacher_actions"))


def test_an_overlay_can_part_the_actions_from_their_alias(tmp_path):
    old = write(tmp_path, [make_episode()])[0]
    set_fields(tmp_path, lambda e: {"actions": e["actions"] * 0 + 7, "teacher_actions": e["actions"]})
    (batch,) = load_dataset(tmp_path).transitions(8, shuffle=False)
    assert_same(batch["teacher_actions"], old["actions"])
    assert batch["actions"].tolist() == [7] * 5 and load_dataset(tmp_path).schema.action_space.n == 8
    set_fields(tmp_path, lambda episode: {"actions": episode["actions"] - 1})
    assert_same(load_dataset(tmp_path)[0]["teacher_actions"], old["actions"])


def test_new_advice_leaves_what_was_done_and_says_so(tmp_path):
    old = write(tmp_path, [make_episode()])[0]
    with pytest.warns(UserWarning, match="'actions' equalled 'teacher_actions', and keeps"):
        set_fields(tmp_path, lambda episode: {"teacher_actions": np.zeros(5, int)})
    new = load_dataset(tmp_path)[0]
    assert new["teacher_actions"].tolist() == [0] * 5 and new["actions"].tolist() == old["actions"].tolist()


@pytest.mark.parametrize("order", [1, -1])
def test_actions_alone_are_refused_where_only_some_episodes_have_the_alias(tmp_path, order):
    write(tmp_path, [make_episode(), make_episode(teacher_actions=np.full(5, 3))][::order])
    with pytest.raises(FormatError, match="Return both fields"):
        set_fields(tmp_path, lambda episode: {"actions": episode["actions"] + 1})
    assert load_dataset(tmp_path).revision == 1


@pytest.mark.parametrize("fields", [{"rewards": [1.0]}, {"states": np.zeros(6)}, {}])
def test_a_bad_overlay_changes_nothing(path, fields):
    with pytest.raises(FormatError):
        set_fields(path, lambda episode: fields)
    assert (load_dataset(path).revision, folders(path)) == (3, 3)
