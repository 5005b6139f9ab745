"""Returns and advantages over steps laid end to end, as `Dataset.column` gives them.

Every argument is [N], and any number of episodes may follow one another. `next_values[t]` is the value of the
state after step t. After a termination it is never used. After a truncation it stands in for the rest of the
episode, which could have gone on. A last step with neither flag counts as truncated. Results are float64.
"""

import numpy as np
from numpy.typing import ArrayLike

from rlkit_data.system.compiling import compiled
from rlkit_data.system.moments import Moments

__all__ = ["Moments", "gae", "monte_carlo", "n_step", "td_lambda"]


def monte_carlo(
    rewards: ArrayLike,
    terminations: ArrayLike,
    truncations: ArrayLike,
    gamma: float,
    next_values: ArrayLike | None = None,
) -> np.ndarray:
    """G[t] = r[t] + gamma * G[t + 1]. Without `next_values`, nothing follows a truncation."""
    values = np.zeros(np.shape(rewards)) if next_values is None else next_values
    return td_lambda(rewards, terminations, truncations, values, gamma, 1.0)


def td_lambda(
    rewards: ArrayLike,
    terminations: ArrayLike,
    truncations: ArrayLike,
    next_values: ArrayLike,
    gamma: float,
    lambda_: float,
) -> np.ndarray:
    """G[t] = r[t] + gamma * ((1 - lambda) * V(s[t + 1]) + lambda * G[t + 1])."""
    _check_unit(gamma=gamma, lambda_=lambda_)
    return _td_lambda(*_steps(rewards, terminations, truncations, next_values), float(gamma), float(lambda_))


def gae(
    rewards: ArrayLike,
    terminations: ArrayLike,
    truncations: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    gamma: float,
    lambda_: float,
) -> np.ndarray:
    """A[t] = delta[t] + gamma * lambda * A[t + 1], with delta[t] = r[t] + gamma * V(s[t + 1]) - V(s[t]).

    Schulman et al., arXiv:1506.02438. `values[t]` is V(s[t]).
    """
    _check_unit(gamma=gamma, lambda_=lambda_)
    reward, terminated, truncated, following = _steps(rewards, terminations, truncations, next_values)
    deltas = reward + gamma * np.where(terminated, 0, following) - _vector("values", values, len(reward))
    return monte_carlo(deltas, terminated, truncated, gamma * lambda_)


def n_step(
    rewards: ArrayLike,
    terminations: ArrayLike,
    truncations: ArrayLike,
    next_values: ArrayLike,
    gamma: float,
    n: int,
) -> np.ndarray:
    """G[t] = r[t] + ... + gamma^(k - 1) * r[t + k - 1] + gamma^k * V(s[t + k]), k = n or up to the end."""
    _check_unit(gamma=gamma)
    if n < 1:
        raise ValueError(f"n is {n}. Sum at least one step.")
    return _n_step(*_steps(rewards, terminations, truncations, next_values), float(gamma), int(n))


@compiled(nogil=True)
def _td_lambda(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    values: np.ndarray,
    gamma: float,
    lambda_: float,
) -> np.ndarray:
    returns = rewards.copy()
    for t in range(len(rewards) - 1, -1, -1):
        if terminated[t]:
            continue
        if truncated[t]:
            returns[t] += gamma * values[t]
        elif lambda_ == 1:  # Values inside an episode are not needed, so they may be anything.
            returns[t] += gamma * returns[t + 1]
        else:
            returns[t] += gamma * ((1 - lambda_) * values[t] + lambda_ * returns[t + 1])
    return returns


@compiled(nogil=True)
def _n_step(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    values: np.ndarray,
    gamma: float,
    n: int,
) -> np.ndarray:
    returns = np.zeros(len(rewards))
    for start in range(len(rewards)):
        discount = 1.0
        for t in range(start, start + n):
            returns[start] += discount * rewards[t]
            discount *= gamma
            if terminated[t] or truncated[t]:
                break
        if not terminated[t]:
            returns[start] += discount * values[t]
    return returns


def _steps(
    rewards: ArrayLike, terminations: ArrayLike, truncations: ArrayLike, next_values: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count = np.size(rewards)
    reward, values = _vector("rewards", rewards, count), _vector("next_values", next_values, count)
    terminated = _vector("terminations", terminations, count) != 0
    truncated = _vector("truncations", truncations, count) != 0
    truncated[-1:] = True
    return reward, terminated, truncated, values


def _vector(name: str, values: ArrayLike, count: int) -> np.ndarray:
    vector = np.array(values, np.float64)
    if vector.shape != (count,):
        raise ValueError(f"{name} has shape {vector.shape}, not ({count},). Pass one number for each step.")
    return vector


def _check_unit(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} is {value}. Choose it between 0 and 1.")
