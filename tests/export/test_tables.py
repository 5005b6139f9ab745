"""The tables `steps` and `episodes`, read by polars, pyarrow and `datasets`."""

import json

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from rlkit_data import load_dataset
from rlkit_data.errors import DamageError
from rlkit_data.export import export, tables, typed_json, write_episodes, write_steps
from tests.episodes import assert_same, flip_byte
from tests.export.samples import ODD_VALUES, awkward, continuous, teacher


def test_to_polars_has_a_row_for_each_step(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_BLOCK_ROWS", 4)
    dataset = teacher(tmp_path / "d")[[2, 0]]
    steps = dataset.to_polars()
    assert steps.select("episode", "step").rows() == [(e, s) for e, n in ((0, 5), (1, 3)) for s in range(n)]
    for name in ("states", "actions", "rewards", "dones"):
        assert_same(steps[name].to_numpy(), dataset.column(name))
    assert json.loads(steps["game_states"][1])["user_input"] == "WAIT"
    assert dataset.to_polars(["actions"]).columns == ["episode", "step", "actions"]
    assert dataset[:0].to_polars().schema == steps.schema


def test_to_hf_gives_the_stored_values(tmp_path, datasets):
    dataset = continuous(tmp_path / "d")
    steps, episodes = dataset.to_hf(), dataset[1:].to_hf("episodes")
    assert isinstance(steps, datasets.Dataset) and steps.cache_files
    assert_same(steps.with_format("numpy", dtype=None)[:]["states"], dataset.column("states"))
    assert episodes[0]["final_state"] == dataset[1].final_state.tolist()
    assert json.loads(episodes[0]["metadata"]) == {"seed": 1}
    assert len(dataset[1:].to_hf()) == 15 and len(dataset[:0].to_hf()) == 0
    assert awkward(tmp_path / "e").to_hf()[5]["infos"] == {"lives": 0, "said": '"a"'}


@pytest.mark.parametrize("write", [write_steps, write_episodes])
def test_pieces_share_one_schema_and_load_together(tmp_path, datasets, write):
    dataset, files = awkward(tmp_path / "d"), [str(tmp_path / f"{n}.parquet") for n in range(3)]
    for file, (start, stop) in zip(files, [(0, 1), (1, 2), (2, 4)], strict=True):
        write(dataset[start:stop], file, first_episode=start)
    write(dataset, tmp_path / "whole"), write(load_dataset(tmp_path / "d"), tmp_path / "again")
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "again").read_bytes()
    assert all(pq.read_schema(file) == pq.read_schema(tmp_path / "whole") for file in files)
    loaded = datasets.load_dataset("parquet", data_files=files, split="train")
    np.testing.assert_equal(loaded.to_list(), pq.read_table(tmp_path / "whole").to_pylist())
    assert sorted(set(loaded["episode"])) == [0, 1, 2, 3]


def test_a_folder_gets_both_tables(tmp_path):
    dataset = awkward(tmp_path / "d")
    export(dataset, tmp_path / "out", to="parquet")
    episodes = pl.read_parquet(tmp_path / "out/episodes.parquet")
    assert episodes["episode_id"].equals(dataset.episodes["episode_id"])
    grids = episodes["final_state"].struct["grid"].to_list()
    assert grids == [None if e.final_state is None else e.final_state["grid"].tolist() for e in dataset]
    masks = pl.read_parquet(tmp_path / "out/steps.parquet")["action_masks"]
    assert masks.is_null().to_list() == ([True] * 5 + [False] * 5) * 2


@pytest.mark.parametrize("value", ODD_VALUES)
def test_irregular_values_are_strict_json_and_keep_their_types(value):
    text = typed_json.dumps(value)
    json.loads(text, parse_constant=pytest.fail)
    assert_same(typed_json.loads(text), value)


def test_damage_stops_an_export_and_leaves_nothing(tmp_path):
    teacher(tmp_path / "d")
    flip_byte(next((tmp_path / "d").glob("segments/*/states/c.*")), 0.2)
    with pytest.raises(DamageError):
        export(load_dataset(tmp_path / "d"), tmp_path / "out.parquet", to="parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["d"]
