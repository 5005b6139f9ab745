import gymnasium
import numpy as np
import pytest
from PIL import Image

from rlkit_trainers import evaluate


def test_the_mean_return_and_its_error_are_those_of_a_plain_loop():
    env, returns = gymnasium.make("CartPole-v1"), []
    for seed in range(5, 11):
        env.action_space.seed(seed + 1)
        env.reset(seed=seed)
        returns.append(1)
        while not any(env.step(env.action_space.sample())[2:4]):
            returns[-1] += 1
    result = evaluate("random", env="CartPole-v1", episodes=6, seed=5)
    assert result["mean_return"] == pytest.approx(np.mean(returns))
    assert result["standard_error"] == pytest.approx(np.std(returns, ddof=1) / 6**0.5)


def test_a_game_is_saved_as_a_gif(tmp_path):
    result = evaluate("random", env="bomberman", episodes=1, gif=tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        assert 4 <= gif.n_frames <= result["mean_length"] + 1
