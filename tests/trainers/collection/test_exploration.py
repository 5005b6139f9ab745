import gymnasium
import numpy as np
import pytest

from rlkit_data import RlkitError, load_dataset
from rlkit_trainers import collect, fit, load_policy
from rlkit_trainers.collection.exploration import boltzmann, epsilon_greedy, thompson, ucb
from tests.running import cli
from tests.trainers.logs import TAXI, write

SCORES = np.array([1.0, -np.inf, 0.5, 0.0])


class Bandit(gymnasium.Env):
    """Fifty steps in one state. The actions run from 0 to 3, and 1 is illegal."""

    def __init__(self):
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {"action_mask": np.isfinite(SCORES)}

    def step(self, action):
        self.steps += 1
        return 0, 0.0, False, self.steps == 50, {"action_mask": np.isfinite(SCORES)}


@pytest.fixture(scope="module")
def bandit_run(tmp_path_factory):
    """Its Q is `SCORES`, except that it likes the illegal action best."""
    folder, rewards = tmp_path_factory.mktemp("bandit"), np.nan_to_num(SCORES, neginf=9)
    lesson = {"states": np.zeros(5, int), "actions": np.arange(4), "rewards": rewards}
    return fit("tabular", write(folder / "data", [lesson]), folder / "run", gamma=0)


def test_the_rules_by_hand():
    np.testing.assert_allclose(epsilon_greedy(SCORES, 0.3), [0.8, 0, 0.1, 0.1])
    np.testing.assert_allclose(boltzmann(SCORES + 1e4, 0.5), np.array([np.e**2, 0, np.e, 1]) / 11.107338)
    assert ucb(SCORES, np.array([5, 0, 0, 0]), 1).tolist() == [0, 0, 1, 0]
    assert [ucb(SCORES, np.array([90, 0, 9, 1]), c).argmax() for c in (0.4, 0.6)] == [0, 3]


@pytest.mark.parametrize("counts", [[0, 0, 0, 0], [10_000, 0, 3, 0], [0, 0, 10**6, 10**6]])
def test_thompsons_probabilities_are_those_of_drawing_from_the_posteriors(counts, rng):
    draws = SCORES + 2 / np.sqrt(1 + np.array(counts)) * rng.normal(size=(200_000, 4))
    expected = np.bincount(draws.argmax(axis=1), minlength=4) / len(draws)
    np.testing.assert_allclose(thompson(SCORES, np.array(counts), 2), expected, atol=0.004)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 0, 0, 0]),
        ({"policy": "random"}, [1 / 3, 0, 1 / 3, 1 / 3]),
        ({"epsilon": 0.6}, [0.6, 0, 0.2, 0.2]),
        ({"explore": "boltzmann"}, np.exp(SCORES) / np.exp(SCORES).sum()),
    ],
)
def test_actions_are_drawn_with_the_probabilities_that_are_stored(options, expected, bandit_run, tmp_path):
    collect(tmp_path, env=Bandit, episodes=32, workers=1, **{"policy": bandit_run} | options)
    actions, stored = map(load_dataset(tmp_path).column, ("actions", "behavior_probabilities"))
    np.testing.assert_allclose(stored, np.array(expected)[actions])
    np.testing.assert_allclose(np.bincount(actions, minlength=4) / len(actions), expected, atol=0.04)


@pytest.mark.parametrize("way", ["ucb", "thompson"])
def test_counts_last_through_all_episodes_so_exploring_fades(way, bandit_run, tmp_path):
    collect(tmp_path, env=Bandit, policy=bandit_run, episodes=33, explore=way, uncertainty=3, workers=2)
    data = load_dataset(tmp_path)
    assert set(data.column("actions")) == {0, 2, 3}
    assert data[0].metadata["explore"] == way
    assert (data[32]["actions"] != 0).mean() < 0.15
    assert ("behavior_probabilities" in data[0]) == (way == "thompson")


def test_every_way_obeys_taxis_masks(tmp_path):
    collect(tmp_path / "data", env=TAXI, policy="random", episodes=1)
    run = fit("tabular", tmp_path / "data", tmp_path / "run")
    for way in ("epsilon-greedy", "boltzmann", "ucb", "thompson"):
        cli(
            "collect",
            "--env",
            TAXI,
            "--policy",
            run.path,
            "--explore",
            way,
            "--episodes",
            1,
            "-o",
            tmp_path / "data",
        )
    data = load_dataset(tmp_path / "data")
    assert (
        len(data) == 5
        and data.column("action_masks")[np.arange(data.num_steps), data.column("actions")].all()
    )


def test_a_teacher_and_a_continuous_policy_explore_too(tmp_path):
    collect(tmp_path / "maze", env="maze", epsilon=0.4, episodes=10)
    episode = {
        name: load_dataset(tmp_path / "maze").column(name) for name in load_dataset(tmp_path / "maze")[0]
    }
    obeys = episode["actions"] == episode["teacher_actions"]
    assert not obeys.all()
    np.testing.assert_allclose(episode["behavior_probabilities"], np.where(obeys, 0.7, 0.1))

    collect(tmp_path / "random", env="Pendulum-v1", policy="random", episodes=2)
    run = fit("bc", tmp_path / "random", tmp_path / "run", epochs=1, hidden=4)
    collect(tmp_path / "noisy", env="Pendulum-v1", policy=run, epsilon=0.25, episodes=1)
    (noisy,) = load_dataset(tmp_path / "noisy")
    assert 0.15 < (abs(noisy["actions"] - load_policy(run).act(noisy["states"])) > 1e-5).mean() < 0.35
    assert "behavior_probabilities" not in noisy
    with pytest.raises(RlkitError, match="has continuous actions"):
        collect(tmp_path / "noisy", env="Pendulum-v1", policy=run, explore="ucb")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 1.5}, "from 0 to 1"),
        ({"temperature": 0}, "above 0"),
        ({"temperature": float("nan")}, "above 0"),
        ({"uncertainty": 1}, "ucb or thompson"),
        ({"explore": "ucb", "epsilon": 0.1}, "ucb has no epsilon"),
        ({"explore": "curiosity"}, "Choose from"),
        ({"policy": "random", "epsilon": 0.1}, "nothing to explore from"),
    ],
)
def test_mistakes_are_named(options, message, tmp_path):
    with pytest.raises(RlkitError, match=message):
        collect(tmp_path / "data", env="maze", **options)
    assert not (tmp_path / "data").exists()
