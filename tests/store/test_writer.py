import json

import numpy as np
import pytest
import zarr

from rlkit_data import DatasetWriter, load_dataset, verify
from rlkit_data.errors import DatasetNotFoundError, FormatError, RlkitError
from rlkit_data.store import shards
from rlkit_schemas import Box, Discrete, FieldSpec, MultiDiscrete, Schema
from tests.episodes import assert_same, make_episode, teacher_episode, write, write_in_a_race


def test_every_kind_of_field_comes_back(tmp_path):
    states = {"arm": {"q/rad": np.ones((4, 2), np.float16), "Q/rad": np.ones(4, bool)}, "_id": np.arange(4)}
    fields = {
        "states": states,
        "actions": np.array([2, -1, 0], np.int8),
        "teacher_actions": np.array([1, -1, 0], np.int8),
        "rewards": np.array([1, 2, 3], np.float32),
        "action_masks": np.ones((3, 3), bool),
        "action_known": np.array([True, False, True]),
        "game_states": teacher_episode(length=3)["game_states"],
        "zarr.json": ["a", "bb", None],
        "infos": {"lives": np.arange(3, dtype=np.uint16)},
    }
    metadata = {"seed": 1, "params": {"size": (3, 4)}, "goal": np.ones(2)}
    with DatasetWriter(tmp_path) as writer:
        writer.add(fields, metadata)
    episode = load_dataset(tmp_path)[0]
    for name in fields.keys() - {"states"}:
        assert_same(episode[name], fields[name])
    assert_same(episode["states"]["arm"], {key: rows[:3] for key, rows in states["arm"].items()})
    assert episode.final_state["_id"] == 3
    assert_same(episode.metadata, metadata)
    assert episode["truncations"].tolist() == episode["dones"].tolist() == [False, False, True]


def test_only_states_and_an_action_field_are_required(tmp_path):
    episode = write(tmp_path, [{"states": [[0.0], [1.0]], "teacher_actions": [1, 0]}])[0]
    assert episode["actions"].tolist() == episode["teacher_actions"].tolist() == [1, 0]
    assert episode["rewards"].tolist() == [0, 0]
    assert episode["truncations"].tolist() == [False, True] and episode.final_state is None
    assert not list(tmp_path.glob("segments/*/teacher_actions")), "an alias is stored once"


def test_stock_zarr_reads_the_true_values_across_chunks_and_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "CHUNK_BYTES", 256)
    monkeypatch.setattr(shards, "SHARD_BYTES", 600)
    episodes = [make_episode(seed, 31 + seed, shape=(2, 3)) for seed in range(5)]
    dataset = write(tmp_path, episodes)
    (folder,) = (tmp_path / "segments").iterdir()
    group = zarr.open_group(folder, mode="r")
    assert len(list(folder.glob("states/c.*"))) > 3
    for name in episodes[0]:
        expected = np.concatenate([episode[name] for episode in episodes])
        assert_same(group[name][...], expected)
        assert_same(dataset.column(name), expected)
    assert group["_episode_ends"][...].tolist() == np.cumsum([31, 32, 33, 34, 35]).tolist()


def test_a_buffer_may_be_reused_after_add(tmp_path):
    episode, metadata = make_episode(game_states=[{"n": 0}] * 5), {"tags": [0]}
    with DatasetWriter(tmp_path) as writer:
        writer.add(episode, metadata)
        episode["states"][:], episode["game_states"][0]["n"], metadata["tags"][0] = 7, 7, 7
    stored = load_dataset(tmp_path)[0]
    assert_same(stored["states"], make_episode()["states"])
    assert (stored["game_states"][0], stored.metadata) == ({"n": 0}, {"tags": [0]})


def test_an_error_in_the_block_commits_nothing_and_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), DatasetWriter(tmp_path / "d", segment_bytes=100) as writer:
        for seed in range(3):
            writer.add(make_episode(seed))
        raise KeyError
    assert not (tmp_path / "d").exists()
    with pytest.raises(RlkitError, match="not open"):
        writer.add(make_episode())


def test_old_revisions_and_open_readers_do_not_change(tmp_path):
    first = write(tmp_path, [make_episode(0)])
    second = write(tmp_path, [make_episode(1, teacher_actions=np.full(5, 3))])
    assert (len(first), len(second), len(load_dataset(tmp_path, 1)), second.revision) == (1, 2, 1, 2)
    assert second[0].episode_id == first[0].episode_id
    assert second[1]["teacher_actions"].tolist() == [3] * 5 != second[1]["actions"].tolist()
    with pytest.raises(DatasetNotFoundError, match="from 1 to 2"):
        load_dataset(tmp_path, 3)


def test_optional_fields_are_absent_where_they_were(tmp_path):
    extras = [{}, {"value": np.ones(5), "note": list("abcde")}, {}]
    dataset = write(tmp_path, [make_episode(**extra) for extra in extras])
    assert [("value" in episode, "note" in episode) for episode in dataset] == [(0, 0), (1, 1), (0, 0)]
    assert dataset[1]["note"] == list("abcde") and dataset.schema.fields["value"].optional


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"states": np.zeros((5, 4), np.float32)},
            r"'states' is float32 \[T, 4\], but the dataset has float32",
        ),
        ({"states": np.zeros((5, 3), np.uint8)}, "'states' is uint8"),
        ({"states": {"a": np.zeros((5, 3), np.float32)}}, "'states' holds"),
        ({"states": np.zeros((3, 3), np.float32)}, "'states' has 3 rows, but there are 5 actions"),
        ({"states": [[1, 2, 3]] * 4 + [[1]]}, "same shape at every step"),
        ({"actions": np.full(5, 0.5)}, "'actions' is float64"),
        ({"actions": []}, "at least one step"),
        ({"rewards": [0, 1, np.nan, 0, 0]}, "'rewards' is NaN or infinite at step 2"),
        ({"rewards": np.zeros((5, 2))}, "one real number for each step"),
        ({"terminations": [0, 0, 0, 0, 2]}, "holds 2"),
        ({"action_masks": np.ones((5, 2))}, "one column for each action"),
        ({"action_known": [False] * 5}, "not -1"),
        ({"masks": np.ones(5)}, "source_masks"),
        ({"game_states": [object()] * 5}, "'game_states' cannot be stored"),
    ],
)
def test_a_misfit_is_refused_with_its_cause_and_the_writer_goes_on(tmp_path, change, message):
    with DatasetWriter(tmp_path) as writer:
        writer.add(make_episode())
        with pytest.raises(FormatError, match=message):
            writer.add(make_episode() | change)
        writer.add(make_episode())
    assert len(load_dataset(tmp_path)) == 2 and "game_states" not in load_dataset(tmp_path).schema.fields


def test_values_that_survive_are_cast_to_the_datasets_dtypes(tmp_path):
    episode = make_episode()
    loose = {"states": episode["states"].tolist(), "actions": episode["actions"].astype(np.float32)[:, None]}
    dataset = write(tmp_path, [episode, episode | loose])
    assert dataset.episodes["content_hash"].n_unique() == 1
    assert dataset.episodes["episode_id"].n_unique() == 2


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        ([[0, 1], [4, 2]], Discrete(5, inferred=True)),
        ([[-1, 0], [1, 1]], Discrete(3, -1, inferred=True)),
        ([[[0, 2]], [[1, 0]]], MultiDiscrete((2, 3), inferred=True)),
        ([[0.0, 1.0], [0.5, 1.0]], Box(inferred=True)),
    ],
)
def test_an_inferred_action_space_grows(tmp_path, actions, space):
    for steps in actions:
        dataset = write(tmp_path, [{"states": np.zeros(len(steps)), "actions": steps}])
    assert dataset.schema.action_space == space


def test_a_declared_schema_is_stored_and_holds_for_later_writers(tmp_path):
    fields = {"states": FieldSpec("float32", (3,), feature_names=("x", "y", "z"))}
    schema = Schema(fields, Discrete(5, names=tuple("abcde")), "walk", {"goal": [1, 2]})
    stored = write(tmp_path, [make_episode()], schema=schema).schema
    assert (stored.name, stored.hints, stored.action_space) == ("walk", schema.hints, schema.action_space)
    assert stored.fields["states"] == fields["states"]
    with pytest.raises(FormatError, match="0 to 5"):
        write(tmp_path, [make_episode(actions=np.full(5, 5))])
    with pytest.raises(FormatError, match="'value' is missing"):
        write(tmp_path, [make_episode()], schema=Schema({"value": FieldSpec("float32")}, Discrete(5)))


def test_episodes_keep_id_hash_and_schema_in_another_dataset(tmp_path):
    source = write(tmp_path / "a", [teacher_episode(seed) for seed in range(2)])
    copy = write(tmp_path / "b", source)
    assert copy.episodes.equals(source.episodes) and copy.schema == source.schema


def test_racing_writers_all_land(tmp_path):
    write_in_a_race(tmp_path, 4)
    dataset = load_dataset(tmp_path)
    assert (dataset.revision, sorted(dataset.episodes["seed"])) == (4, [0, 1, 2, 3])
    assert not verify(tmp_path).damage


def test_a_racing_writer_of_another_shape_is_refused(tmp_path):
    with pytest.raises(FormatError, match="another writer"), DatasetWriter(tmp_path) as writer:
        writer.add(make_episode())
        write(tmp_path, [make_episode(shape=(2,))])
    assert len(load_dataset(tmp_path)) == len(list((tmp_path / "segments").iterdir())) == 1


def test_frequent_commits_keep_the_manifest_short(tmp_path):
    with DatasetWriter(tmp_path) as writer:
        for seed in range(40):
            writer.add(make_episode(seed), {"seed": seed})
            assert writer.commit() == seed + 1
    assert len(json.loads((tmp_path / "revisions/000040.json").read_text())["segments"]) < 8
    assert len(list((tmp_path / "segments").iterdir())) == 40, "one folder a commit"
    assert load_dataset(tmp_path).episodes["seed"].to_list() == list(range(40))
    assert load_dataset(tmp_path).episodes[:7].equals(load_dataset(tmp_path, 7).episodes)


def test_a_folder_with_other_files_is_not_written_to(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(RlkitError, match=r"thesis\.tex"):
        DatasetWriter(tmp_path)
