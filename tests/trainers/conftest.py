import numpy as np
import pytest
import torch

from rlkit_trainers import collect, fit
from tests.trainers.logs import corridor_log, sign_log

torch.set_num_threads(1)  # The networks here are too small to gain from more, and tests run side by side.


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def signs(tmp_path_factory):
    return sign_log(tmp_path_factory.mktemp("signs") / "data")


@pytest.fixture(scope="session")
def corridor(tmp_path_factory):
    return corridor_log(tmp_path_factory.mktemp("corridor") / "data")


@pytest.fixture(scope="session")
def games(tmp_path_factory):
    """Three rounds of Bomberman, played by the teacher."""
    path = tmp_path_factory.mktemp("games") / "data"
    collect(path, episodes=3)
    return path


@pytest.fixture(scope="session")
def sign_run(signs, tmp_path_factory):
    return fit("bc", signs, tmp_path_factory.mktemp("bc"), epochs=15, hidden=32)


@pytest.fixture(scope="session")
def game_run(games, tmp_path_factory):
    return fit("bc", games, tmp_path_factory.mktemp("student"), epochs=8, hidden=64, batch_size=32)
