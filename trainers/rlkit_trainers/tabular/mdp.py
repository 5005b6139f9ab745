"""A Markov decision process with S states and A actions, as tables."""

from typing import Any, Self

import gymnasium
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rlkit_data.errors import UnsuitableError
from rlkit_trainers.envs import make_env

ROUNDING = 1e-6  # How far probabilities may miss their sum.


class FiniteMDP:
    """Where the probabilities of the next states sum to less than 1, the rest is the chance of termination.

    Args:
        transitions: [S, A, S], or a SciPy sparse matrix [S * A, S] whose row s * A + a is that pair's.
        rewards: [S, A], expected. Or [S, A, S] with dense `transitions`, by the next state.
        action_masks: [S, A] bool, the legal actions. By default all are.
        start: [S], the probability of each first state, if known.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: ArrayLike,
        action_masks: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        paid = np.array(rewards, float)
        if paid.ndim == 3 and not sparse.issparse(transitions) and paid.shape == np.shape(transitions):
            paid = (paid * transitions).sum(axis=2)
        if paid.ndim != 2 or paid.size == 0 or not np.isfinite(paid).all():
            raise UnsuitableError(f"rewards has shape {list(paid.shape)}. Give finite numbers [S, A].")
        states, actions = paid.shape
        if not sparse.issparse(transitions):
            transitions = _shaped("transitions", transitions, (states, actions, states)).reshape(-1, states)
        self.transitions, self.rewards = sparse.csr_array(transitions, dtype=float), paid
        if self.transitions.shape != (states * actions, states):
            raise UnsuitableError(f"transitions has shape {self.transitions.shape}, not {paid.size, states}.")
        sums = self.transitions.sum(axis=1)
        if not ((self.transitions.data >= 0).all() and (sums <= 1 + ROUNDING).all()):
            raise UnsuitableError(
                "transitions holds something other than probabilities. For each state and action, give "
                "numbers from 0 that sum to at most 1 over the last axis."
            )
        given = np.ones(paid.shape) if action_masks is None else action_masks
        self.action_masks = _shaped("action_masks", given, paid.shape) != 0
        if not (allowed := self.action_masks.any(axis=1)).all():
            raise UnsuitableError(f"action_masks allows no action in state {allowed.argmin()}. Allow one.")
        self.start = None if start is None else _shaped("start", start, (states,))

    def __repr__(self) -> str:
        return "<FiniteMDP: {} states, {} actions>".format(*self.rewards.shape)

    @classmethod
    def from_steps(cls, shape: tuple[int, int], steps: np.ndarray, start: ArrayLike | None = None) -> Self:
        """From rows [N, 6] of state, action, probability, next state, reward and whether it terminates."""
        state, action, probability, following, reward, terminates = steps.T
        pairs, goes_on = (state * shape[1] + action).astype(int), terminates == 0
        places = pairs[goes_on], following[goes_on].astype(int)
        transitions = sparse.coo_array((probability[goes_on], places), (shape[0] * shape[1], shape[0]))
        rewards = np.bincount(pairs, probability * reward, shape[0] * shape[1]).reshape(shape)
        return cls(transitions, rewards, start=start)

    @classmethod
    def from_env(cls, env: str | gymnasium.Env) -> Self:
        """From the table `P` of an environment such as FrozenLake or Taxi, without its time limit."""
        core: Any = (make_env(env) if isinstance(env, str) else env).unwrapped
        if not hasattr(core, "P"):
            raise UnsuitableError(f"{env} has no table `P`. Collect a dataset, and use `estimate_mdp`.")
        shape = int(core.observation_space.n), int(core.action_space.n)
        steps = [(*pair, *outcome) for pair in np.ndindex(shape) for outcome in core.P[pair[0]][pair[1]]]
        return cls.from_steps(shape, np.array(steps, float), getattr(core, "initial_state_distrib", None))

    def q_values(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """Q[s, a] = R[s, a] + gamma * sum over t of P[s, a, t] * values[t], and -inf where a is illegal."""
        ahead = (self.transitions @ values).reshape(self.rewards.shape)
        return np.where(self.action_masks, self.rewards + gamma * ahead, -np.inf)


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape != shape:
        raise UnsuitableError(f"{name} has shape {list(array.shape)}, but the rewards ask for {list(shape)}.")
    return array
