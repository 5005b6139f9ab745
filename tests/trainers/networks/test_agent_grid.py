import numpy as np

from rlkit_trainers.networks.agent_grid.path_features import PER_MOVE, path_features, surroundings


def test_path_features_follow_the_way_round_a_wall():
    rows = ["#####", "#...#", "#.#.#", "#@#T#", "#####"]
    grid, moves = np.array([list(row) for row in rows]), np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])
    (features,) = path_features((grid == "#")[None], (grid == "T")[None, None], np.array([[3, 1]]), moves, 3)
    np.testing.assert_allclose(features[:, PER_MOVE + 2], [0, 0, 0, 2 / (1 + 6)], atol=1e-3)
    cells = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)
    assert surroundings(cells, np.array([[3, 1]]), moves, 1)[0, :, 1, 1, 0].tolist() == [15, 21, 17, 11]
