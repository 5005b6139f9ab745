"""`--history`, on a task whose right action shows only in an earlier state."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

from rlkit_data import load_dataset
from rlkit_data.errors import SettingError, UnsuitableError
from rlkit_trainers import collect, evaluate, fit, load_policy, teach
from rlkit_trainers.batches.history import forget, with_history
from rlkit_trainers.play.history import History, stack_episode, stack_histories, stack_previous
from tests.trainers.logs import write

LENGTH, DELAY = 12, 2
POLICIES = {
    "bc": {"hidden": 32},
    "deep-supervision": {"width": 16, "n_sup": 1},
    "unroll": {"hidden": 32, "length": 2, "learning_rate": 1e-2},
    "dyna": {"width": 16, "n_sup": 1, "gamma": 0.5},
    "discrete-sac": {"gamma": 0.5},
    "tabular": {},
    "d3rlpy:bc": {"hidden": 32},
    "d3rlpy:cql": {"gamma": 0.5},
}


class Recall(gymnasium.Env):
    """Shows random signs, and pays 1 for naming that of `DELAY` steps ago, or at the start, the first."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs, self.steps = self.np_random.choice(np.float32([-1, 1]), (LENGTH + 1, 1)), 0
        return self.signs[0], {}

    def teacher_action(self):
        return int(self.signs[max(self.steps - DELAY, 0), 0] > 0)

    def step(self, action):
        reward = float(action == self.teacher_action())
        self.steps += 1
        return self.signs[self.steps], reward, False, self.steps == LENGTH, {}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Random play, with the teacher's advice."""
    path = tmp_path_factory.mktemp("recall") / "data"
    collect(path, env=Recall, policy="random", episodes=40, workers=1)
    return load_dataset(path)


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    return fit("bc", log, tmp_path_factory.mktemp("run"), history=DELAY, epochs=15, hidden=32)


def mean_return(run):
    return evaluate(run, env=Recall, episodes=20)["mean_return"]


@pytest.mark.parametrize("name", POLICIES)
def test_every_trainer_recalls_with_history(name, log, tmp_path):
    if name.startswith("d3rlpy"):
        pytest.importorskip("d3rlpy")
    epochs = {} if name == "tabular" else {"epochs": 25}
    assert mean_return(fit(name, log, tmp_path, history=DELAY, **epochs, **POLICIES[name])) == LENGTH


@pytest.mark.parametrize("name", ["discrete-sac", "ppo"])
def test_a_teacher_recalls_with_history_and_records_plain_states(name, tmp_path):
    if name == "ppo":
        pytest.importorskip("stable_baselines3")
    settings = {"steps": 6000, "stop_at": LENGTH, "gamma": 0.5, "replay": tmp_path / "replay"}
    assert mean_return(teach(name, Recall, tmp_path / "run", history=DELAY, **settings)) == LENGTH
    assert load_dataset(tmp_path / "replay")[0]["states"].shape == (LENGTH, 1)


def test_the_decision_transformer_takes_history_as_its_context(log, tmp_path):
    pytest.importorskip("d3rlpy")
    algorithm = fit("d3rlpy:dt", log, tmp_path, history=DELAY, epochs=1, hidden=8).load()
    assert (algorithm.context, algorithm.history) == (1 + DELAY, 0)


@pytest.mark.parametrize("history", [None, DELAY - 1])
def test_vectors_get_no_history_by_default_and_too_little_does_not_do(history, log, tmp_path):
    run = fit("bc", log, tmp_path, history=history, epochs=15, hidden=32)
    assert load_policy(run).history == (history or 0)
    assert mean_return(run) < 0.75 * LENGTH


def test_evaluating_on_a_log_and_collecting_use_the_history(run, log, tmp_path):
    report = evaluate(run, dataset=log)
    assert report["accuracy"] == 1 and report["accuracy_without_history"] < 0.8
    collect(tmp_path / "data", env=Recall, policy=run, episodes=3, workers=1)
    assert load_dataset(tmp_path / "data").episodes["return"].to_list() == [LENGTH] * 3


def test_without_a_past_a_policy_acts_as_at_an_episodes_start(run):
    policy, states = load_policy(run), np.float32([[-1], [1]])
    assert policy.act(states).tolist() == [0, 1]
    np.testing.assert_array_equal(policy.probabilities(states), policy.probabilities(states, None, states))
    assert policy.act(states, previous_states=-states).tolist() == [1, 0]
    assert policy.act(states, previous_states=np.stack([states, -states], axis=1)).tolist() == [0, 1]


@pytest.mark.parametrize("history", [1, 3])
def test_play_stacks_states_as_the_loader_does(history, tmp_path, rng):
    states = {"arm": rng.normal(size=(6, 2)), "seen": rng.integers(9, size=6)}
    data = with_history(write(tmp_path / "data", [{"states": states, "actions": np.zeros(6, int)}]), history)
    (batch,) = data.transitions(keep="all", shuffle=False)
    np.testing.assert_equal(stack_episode(states, history), batch["states"])
    episode = History(history)
    for step in range(6):
        present = {name: values[step : step + 1] for name, values in states.items()}
        earlier = {name: values[None, :step] for name, values in states.items()}
        expected = {name: values[step : step + 1] for name, values in batch["states"].items()}
        np.testing.assert_equal(stack_histories([episode], present, history), expected)
        np.testing.assert_equal(stack_previous(earlier, present, history), expected)
        episode.add({name: values[step] for name, values in states.items()}, 0, 0)


def test_history_dropout_repeats_the_present_in_a_share_of_the_rows():
    steps, stacks = torch.arange(2000), torch.arange(6000).reshape(2000, 3)
    after = forget({"episode": steps * 0, "step": steps, "states": stacks.clone()}, 0.25, seed=0)["states"]
    forgotten = (after == stacks[:, -1:]).all(dim=1)
    assert forgotten.float().mean() == pytest.approx(0.25, abs=0.03)
    assert torch.equal(after[~forgotten], stacks[~forgotten])


def test_a_grid_with_an_agent_gets_the_state_before_by_default(games, game_run, tmp_path):
    assert load_policy(game_run).history == 1
    assert load_policy(fit("bc", games, tmp_path, epochs=1, hidden=8, memory=False)).history == 0


def test_a_run_that_starts_from_another_keeps_its_history(run, log, tmp_path):
    go_on = partial(fit, "bc", log, init=run, epochs=1, hidden=32)
    assert load_policy(go_on(tmp_path / "a")).history == DELAY
    with pytest.raises(SettingError, match=r"history is 1, but the network of .* was built for 2"):
        go_on(tmp_path / "b", history=1)


@pytest.mark.parametrize(
    ("past", "message"),
    [
        ({"previous_states": np.ones((3, 1))}, "same leading batch axis"),
        ({"previous_states": np.ones((2, 4))}, r"earlier states have the shape \[4\]"),
        ({"previous_states": np.full((2, 1), np.nan)}, "finite"),
        ({"histories": [History(2)]}, "one for each state"),
    ],
)
def test_a_past_that_does_not_fit_is_named(past, message, run):
    with pytest.raises(UnsuitableError, match=message):
        load_policy(run).act(np.ones((2, 1)), **past)
