from itertools import product

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit_data import RlkitError
from rlkit_trainers import collect, evaluate, fit, load_policy
from rlkit_trainers.tabular import (
    FiniteMDP,
    estimate_mdp,
    policy_evaluation,
    policy_iteration,
    value_iteration,
)
from tests.running import cli
from tests.trainers.logs import TAXI, write


def solve(transitions, rewards, chances, gamma):
    moves = np.einsum("sa,sat->st", chances, transitions)
    return np.linalg.solve(np.eye(len(moves)) - gamma * moves, (chances * rewards).sum(axis=1))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 3), st.sampled_from([0, 0.5, 0.95]))
def test_planning_finds_the_best_of_all_policies_by_a_linear_solve(seed, states, actions, gamma):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(states + 1), (states, actions))[..., :-1]  # The last one terminates.
    rewards, masks = rng.integers(-2, 3, (states, actions)), rng.random((states, actions)) < 0.7
    masks[:, 0] |= ~masks.any(axis=1)
    mdp = FiniteMDP(transitions, rewards, masks)
    policies = product(*map(np.flatnonzero, masks))
    best = np.max([solve(transitions, rewards, np.eye(actions)[list(p)], gamma) for p in policies], axis=0)
    for solution in (value_iteration(mdp, gamma), policy_iteration(mdp, gamma)):
        np.testing.assert_allclose(solution.values, best, atol=2e-9)
        np.testing.assert_allclose(policy_evaluation(mdp, solution.policy, gamma), best, atol=1e-7)
    uniform = masks / masks.sum(axis=1, keepdims=True)
    for horizon in (None, 500):
        values = policy_evaluation(mdp, uniform, gamma, horizon)
        np.testing.assert_allclose(values, solve(transitions, rewards, uniform, gamma), atol=1e-8)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", TAXI])
def test_gymnasiums_tables_are_solved(name):
    mdp, table = FiniteMDP.from_env(name), gymnasium.make(name).unwrapped.P
    by_values, by_policies = value_iteration(mdp, 0.99), policy_iteration(mdp, 0.99)
    np.testing.assert_allclose(by_values.values, by_policies.values, atol=1e-8)
    values = by_values.values
    for state, outcomes in table.items():  # Bellman's equation, straight from the table.
        q = [
            sum(p * (r + 0.99 * values[t] * (not ends)) for p, t, r, ends in each)
            for each in outcomes.values()
        ]
        assert max(q) == pytest.approx(values[state]) == q[by_policies.policy[state]]
    if name == TAXI:  # The best mean return that Taxi allows is well known.
        assert mdp.start @ policy_evaluation(mdp, by_values.policy, 1, horizon=200) == pytest.approx(7.93)


def test_an_estimate_counts_and_distrusts_what_it_never_saw(tmp_path):
    def episode(states, actions, rewards, terminated=True):
        ends = [False] * (len(actions) - 1) + [terminated]
        return {"states": np.array(states), "actions": actions, "rewards": rewards, "terminations": ends}

    data = write(
        tmp_path / "data",
        [
            *[episode([10, 20, 99], [0, 1], [-1.0, -4.0])] * 3,
            episode([10, 99], [0], [-5.0]),
            episode([10, 30], [2], [0.0], terminated=False),  # Nothing is known of state 30.
        ],
    )
    mdp, states, counts = estimate_mdp(data, 0.9)
    assert (states.ravel().tolist(), counts[0].tolist(), mdp.start[0]) == ([10, 20, 30, 99], [4, 0, 1], 1)
    assert (mdp.transitions.toarray()[0].tolist(), mdp.rewards[0, 0]) == ([0, 0.75, 0, 0], -2)
    assert mdp.rewards[counts == 0].max() < -4 / (1 - 0.9)
    assert estimate_mdp(data, 0.9, caution=1).mdp.rewards[0, [0, 2]].tolist() == [-2.5, -1]
    policy = load_policy(fit("tabular", data, tmp_path / "run", gamma=0.9))
    assert policy.act(np.array([10, 20, 7])).tolist() == [0, 1, 0]  # Though every logged reward is a cost.
    assert policy.act(np.array([10, 7]), np.array([[0, 1, 1], [0, 0, 1]])).tolist() == [2, 2]
    assert policy.values(np.array([10]))[0] == pytest.approx(-2 + 0.9 * 0.75 * -4)


def test_random_walks_give_the_shortest_paths_through_the_maze(tmp_path):
    collect(tmp_path / "data", env="maze", policy="random", episodes=100, workers=1)
    cli("train", "tabular", tmp_path / "data", "-o", tmp_path / "run", "--method", "policy-iteration")
    cli("train", "tabular", tmp_path / "data", "-o", tmp_path / "run", "--resume")
    assert evaluate(tmp_path / "run", env="maze") == evaluate("teacher", env="maze")


def test_states_may_be_several_numbers_but_not_fractions(signs, tmp_path):
    collect(tmp_path / "data", env="Blackjack-v1", policy="random", episodes=300, workers=1)
    policy = load_policy(fit("tabular", tmp_path / "data", tmp_path / "run"))
    assert policy.act(np.array([[20, 10, 0]])).tolist() == [0]
    with pytest.raises(RlkitError, match="takes a batch of states"):
        policy.act(np.array([20]))
    with pytest.raises(RlkitError, match="'states' holds fractions"):
        fit("tabular", signs, tmp_path / "other")
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: FiniteMDP(np.ones((2, 1, 2)), np.ones((2, 1))), "sum to at most 1"),
        (lambda _: FiniteMDP(np.full((1, 1, 1), np.nan), [[1]]), "other than probabilities"),
        (lambda _: FiniteMDP(np.ones((3, 2, 2)) / 2, np.ones((2, 3))), r"rewards ask for \[2, 3, 2\]"),
        (lambda _: FiniteMDP([[[1]]], [[1]], [[False]]), "no action in state 0"),
        (lambda _: FiniteMDP.from_env("CartPole-v1"), "no table"),
        (lambda mdp: value_iteration(mdp, 1), "gamma is 1"),
        (lambda mdp: policy_evaluation(mdp, [2], 0.5), "policy is 2 in state 0"),
        (lambda mdp: policy_evaluation(mdp, [[0.5, 0.4]], 0.5), "sum to 1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(RlkitError, match=message):
        mistake(FiniteMDP([[[1], [1]]], [[0, 1]]))
