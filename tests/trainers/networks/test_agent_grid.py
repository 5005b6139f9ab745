import numpy as np
import pytest
import torch

from rlkit_trainers.networks.agent_grid import tensor_features
from rlkit_trainers.networks.agent_grid.cover_features import cover_features
from rlkit_trainers.networks.agent_grid.path_features import PER_MOVE, path_features, surroundings


def test_path_features_follow_the_way_round_a_wall():
    rows = ["#####", "#...#", "#.#.#", "#@#T#", "#####"]
    grid, moves = np.array([list(row) for row in rows]), np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])
    (features,) = path_features((grid == "#")[None], (grid == "T")[None, None], np.array([[3, 1]]), moves, 3)
    np.testing.assert_allclose(features[:, PER_MOVE + 2], [0, 0, 0, 2 / (1 + 6)], atol=1e-3)
    cells = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)
    assert surroundings(cells, np.array([[3, 1]]), moves, 1)[0, :, 1, 1, 0].tolist() == [15, 21, 17, 11]


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older versions cannot record the loop")
@pytest.mark.parametrize(("kinds", "crowding"), [(3, 0.1), (2, 0.4), (0, 0.3)])
def test_the_features_in_tensors_are_those_of_the_search(kinds, crowding, rng):
    moves, border = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]]), ((0, 0), (1, 1), (1, 1))
    obstacles = np.pad(rng.random((200, 6, 9)) < crowding, border, constant_values=True)
    targets = np.pad(rng.random((200, kinds, 6, 9)) < 0.04, ((0, 0), *border))
    places, grids = rng.integers((6, 9), size=(200, 2)), rng.random((200, 2, 6, 9), np.float32)
    features = tensor_features.path_features(*map(torch.tensor, (obstacles, targets, places + 1)), moves, 3)
    np.testing.assert_allclose(features, path_features(obstacles, targets, places + 1, moves, 3), atol=1e-6)
    walls, lately = obstacles & (targets.sum(axis=1) == 0), targets | np.roll(targets, 1, axis=0)
    boards = obstacles, walls, targets, lately, places + 1
    features = tensor_features.cover_features(*map(torch.tensor, boards), moves, 3)
    np.testing.assert_allclose(features, cover_features(*boards, moves, 3), atol=1e-6)
    patches = tensor_features.surroundings(torch.tensor(grids), torch.tensor(places), moves, 3)
    np.testing.assert_array_equal(patches, surroundings(grids, places, moves, 3))


def test_cover_features_tell_a_dead_end_from_a_way_round_the_corner():
    """The agent stands on a source. Left is a dead end; right turns a corner, beside the second target."""
    rows = ["########", "#..@..T#", "#####.##", "########"]
    grid, moves = np.array([list(row) for row in rows]), np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])
    lately = np.stack([grid == "@", grid == "T"])[None]
    targets = lately & (grid != "@")
    obstacles, walls = np.isin(grid, ["#", "T"])[None], (grid == "#")[None]
    features = cover_features(obstacles, walls, targets, lately, np.array([[1, 3]]), moves, 3)
    by_walk = features.reshape(4, 3, 4, 2)[:, 0]  # [move, walk, feature] for the first kind of source
    np.testing.assert_allclose(by_walk[:, 2], [[0, 0], [0, 0], [1 - 2 / 5, 1], [0, 0]])
    assert not by_walk[:, 1].any()
    assert by_walk[:, 3].tolist() == [[1, 1], [1, 0], [1, 1], [1, 0]]
