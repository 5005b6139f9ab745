import pickle

import numpy as np
import polars as pl
import pytest
import torch

from rlkit_data import DatasetWriter, RlkitError, load_dataset
from tests.episodes import assert_same, make_episode


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset")
    with DatasetWriter(path, segment_bytes=1000) as writer:
        for seed in range(20):
            metadata = {"seed": np.int64(seed), "match": f"m{seed // 2}", "length": 0.5, "nested": [seed]}
            writer.add(make_episode(seed, seed + 1, terminated=seed % 2 == 0), metadata)
    return load_dataset(path)


def seeds(view):
    return [episode.metadata["seed"] for episode in view]


def test_the_episode_table(dataset):
    row = dataset.episodes.row(3, named=True)
    assert (row["episode"], row["length"], row["terminated"], row["truncated"]) == (3, 4, False, True)
    assert row["return"] == make_episode(3, 4)["rewards"].sum()
    assert (row["seed"], row["match"], row["metadata_length"], row["source"]) == (3, "m1", 0.5, None)
    assert "nested" not in row and dataset.num_steps == 210


def test_views_compose_and_number_from_zero(dataset):
    view = dataset[::-1][2:12].filter(pl.col("terminated"))[[0, -1, 0]]
    assert seeds(view) == view.episodes["seed"].to_list() == [16, 8, 16]
    assert (view.episodes["episode"].to_list(), view.num_steps) == ([0, 1, 2], 43)
    assert view[1].episode_id == dataset[8].episode_id == dataset[-12].episode_id
    assert dataset[:].checksum == dataset.checksum != view.checksum
    assert seeds(dataset[dataset.episodes["length"] > 18]) == [18, 19]
    with pytest.raises(IndexError, match="no episode 3"):
        view[3]


def test_an_empty_view_is_usable(dataset):
    empty = dataset.filter(pl.col("length") > 99)
    assert (len(empty), empty.num_steps, len(empty.episodes), empty.column("states").shape) == (
        0,
        0,
        0,
        (0, 3),
    )
    assert (
        list(empty.transitions(4)) == list(empty.sequences(2, 2)) == list(dataset[:0].padded_episodes()) == []
    )


def test_split_is_disjoint_seeded_and_never_empty(dataset):
    train, valid = dataset.split(0.9, 0.1, seed=0)
    assert (len(train), len(valid), sorted(seeds(train) + seeds(valid))) == (18, 2, list(range(20)))
    assert seeds(valid) == seeds(dataset.split(0.9, 0.1)[1]) != seeds(dataset.split(0.9, 0.1, seed=1)[1])
    assert [len(part) for part in dataset[:3].split(0.98, 0.01, 0.01, 0)] == [1, 1, 1, 0]
    with pytest.raises(ValueError, match="sum to 1"):
        dataset.split(0.9, 0.2)
    with pytest.raises(RlkitError, match="too few"):
        dataset[:1].split(0.5, 0.5)


def test_split_keeps_groups_together(dataset):
    train, valid = dataset.split(0.7, 0.3, group_by="match")
    assert len(valid) == 6 and not set(train.episodes["match"]) & set(valid.episodes["match"])


def test_reading_some_fields(dataset):
    assert list(dataset.read(2, ["rewards", "dones"])) == ["rewards", "dones"]
    with pytest.raises(RlkitError, match="no field 'reward'"):
        dataset.read(2, ["reward"])


def test_moments_match_numpy(dataset):
    states, moments = dataset.column("states").astype(float), dataset.moments()
    np.testing.assert_allclose([moments.mean, moments.std], [states.mean(0), states.std(0)])
    np.testing.assert_allclose(moments.normalise(states).std(0), 1, rtol=1e-5)


def test_views_and_loaders_survive_pickling(dataset):
    loader = dataset[3:].transitions(16)
    list(loader)
    copy = pickle.loads(pickle.dumps(loader))
    assert_same(list(copy), list(loader))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_it_is_a_torch_dataset(dataset, start_method):
    list(dataset.transitions(8))  # Whatever this leaves in the process must not upset a fork.
    view = dataset[10:14]
    loader = torch.utils.data.DataLoader(view, num_workers=2, multiprocessing_context=start_method)
    for batch, episode in zip(loader, view, strict=True):
        assert_same(batch["states"][0].numpy(), episode["states"])
