"""Small datasets whose right answers are known."""

import gymnasium
import numpy as np

from rlkit_data import DatasetWriter, load_dataset

CORRIDOR = 6
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))  # Its version varies.


def write(path, episodes, schema=None):
    with DatasetWriter(path, schema) as writer:
        for episode in episodes:
            writer.add(episode)
    return load_dataset(path)


def sign_states(rng, count):
    """Far from zero mean and unit scale, so that a trainer that does not normalise fails."""
    return (1000 + 50 * rng.normal(size=(count, 4))).astype(np.float32)


def sign_actions(states):
    return (states[:, 0] > 1000) + 2 * (states[:, 1] > 1000)


def sign_episodes(count=20, length=40, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        states = sign_states(rng, length)
        yield {"states": states, "actions": sign_actions(states), "rewards": (states[:, 2] > 1000) * 1.0}


def sign_log(path):
    return write(path, sign_episodes())


def corridor_log(path):
    """Random walks from cell 0. Action 1 goes right, and the step that reaches the last cell pays 1."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(30):
        cells, actions = [0], []
        while cells[-1] < CORRIDOR - 1:
            actions.append(int(rng.random() < 0.45))
            cells.append(max(cells[-1] + 2 * actions[-1] - 1, 0))
        ends = np.array(cells[1:]) == CORRIDOR - 1
        episodes.append(
            {"states": np.array(cells), "actions": actions, "rewards": ends * 1.0, "terminations": ends}
        )
    return write(path, episodes)


def dot_grids(places, size=7):
    """[N, K, size, size] with one marked cell in each channel, from places [N, K, 2]."""
    grids = np.zeros((*places.shape[:2], size, size), np.float32)
    rows, channels = np.indices(places.shape[:2])
    grids[rows, channels, places[..., 0], places[..., 1]] = 1
    return grids
