"""Policy evaluation, policy iteration and value iteration (Sutton and Barto, 2018, chapter 4)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import spsolve

from rlkit_data.errors import SettingError, UnsuitableError
from rlkit_data.progress import progress_bar
from rlkit_trainers.tabular.mdp import ROUNDING, FiniteMDP

PRECISION = 1e-13  # Relative to the largest value, differences below this may be rounding alone.


class Solution(NamedTuple):
    """An optimal `policy` [S], with its `values` [S] and `q_values` [S, A]."""

    policy: np.ndarray
    values: np.ndarray
    q_values: np.ndarray
    iterations: int


def policy_evaluation(
    mdp: FiniteMDP, policy: ArrayLike, gamma: float, horizon: int | None = None
) -> np.ndarray:
    """[S]: the solution of V = R + gamma * P V, where R and P follow the policy.

    Args:
        policy: [S] actions, or [S, A] probabilities.
        horizon: count only this many steps, as under a time limit. Then gamma may be 1.
    """
    _check_gamma(gamma, may_be_one=horizon is not None)
    chances = _probabilities(mdp, policy)
    states, actions = chances.shape
    mixing = sparse.csr_array((chances.ravel(), np.arange(chances.size), np.arange(states + 1) * actions))
    moves, rewards = gamma * mixing @ mdp.transitions, (chances * mdp.rewards).sum(axis=1)
    if horizon is None:
        return np.atleast_1d(spsolve((sparse.identity(states) - moves).tocsc(), rewards))
    values = np.zeros(states)
    for _ in range(horizon):
        values = rewards + moves @ values
    return values


def policy_iteration(mdp: FiniteMDP, gamma: float) -> Solution:
    """Evaluate the policy exactly and make it greedy, until no action is better than the one it has."""
    policy, states = mdp.action_masks.argmax(axis=1), np.arange(len(mdp.rewards))
    iterations = 0
    while True:
        iterations += 1
        values = policy_evaluation(mdp, policy, gamma)
        q = mdp.q_values(values, gamma)
        # Switching between actions that tie, as rounding has it, would never end.
        better = q.max(axis=1) > q[states, policy] + PRECISION * np.abs(values).max() / (1 - gamma)
        if not better.any():
            return Solution(policy, values, q, iterations)
        policy = np.where(better, q.argmax(axis=1), policy)


def value_iteration(mdp: FiniteMDP, gamma: float, tolerance: float = 1e-9) -> Solution:
    """Repeat V = max over a of Q[:, a], until no value is further than `tolerance` from the optimum.

    A sweep that changes V by at most d leaves it within d * gamma / (1 - gamma).
    """
    _check_gamma(gamma)
    values, iterations, is_near = np.zeros(len(mdp.rewards)), 0, False
    with progress_bar(None, "value iteration", "sweep") as bar:
        while not is_near:
            q = mdp.q_values(values, gamma)
            before, values, iterations = values, q.max(axis=1), iterations + 1
            change = np.abs(values - before).max()
            is_near = change * gamma <= tolerance * (1 - gamma) or change <= PRECISION * np.abs(values).max()
            bar.update()
    return Solution(q.argmax(axis=1), values, q, iterations)


def _probabilities(mdp: FiniteMDP, policy: ArrayLike) -> np.ndarray:
    given, (states, actions) = np.asarray(policy), mdp.rewards.shape
    chances = (given[:, None] == np.arange(actions) if given.ndim == 1 else given).astype(float)
    if chances.shape != (states, actions):
        raise UnsuitableError(
            f"policy has shape {list(given.shape)}. Give [{states}] or [{states}, {actions}]."
        )
    proper = (np.abs(chances.sum(axis=1) - 1) <= ROUNDING) & (chances >= 0).all(axis=1)
    proper &= (mdp.action_masks | (chances == 0)).all(axis=1)
    if not proper.all():
        raise UnsuitableError(
            f"policy is {given[proper.argmin()]} in state {proper.argmin()}. "
            "Give a legal action, or probabilities of legal actions that sum to 1."
        )
    return chances


def _check_gamma(gamma: float, may_be_one: bool = False) -> None:
    if not (0 <= gamma < 1 or (gamma == 1 and may_be_one)):
        raise SettingError(f"gamma is {gamma}. Give a value from 0 to below 1, or evaluate with a horizon.")
