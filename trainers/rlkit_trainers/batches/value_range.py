"""The values that a log leaves room for. A learned one outside them is an artefact."""

import math

import numpy as np

from rlkit_data import Dataset
from rlkit_data.returns import monte_carlo

SLACK = 5  # How far a policy may pass the logged returns, in units of their size.


def discounted_steps(gamma: float, horizon: float) -> float:
    """The sum of gamma ** t for t below `horizon`, which may be infinite."""
    return horizon if gamma == 1 else (1 - gamma**horizon) / (1 - gamma)


def logged_returns(dataset: Dataset, gamma: float, horizon: float) -> np.ndarray:
    """[steps], the discounted return from each. A truncated episode goes on at its mean reward."""
    episodes = dataset.episodes
    lengths = episodes["length"].to_numpy()
    rest = episodes["return"].to_numpy() / lengths * discounted_steps(gamma, horizon)
    rewards, terminations, truncations = (
        dataset.column(name) for name in ("rewards", "terminations", "truncations")
    )
    return monte_carlo(rewards, terminations, truncations, gamma, rest.repeat(lengths))


def value_range(dataset: Dataset, gamma: float, horizon: float) -> tuple[float, float]:
    """The least and the most that any policy could plausibly return from a logged state.

    None beats the best logged reward at every step, with the best last reward or without. Where rewards are
    rare, that says little. So the range also stays within `SLACK` of the logged returns.

    Args:
        horizon: the most steps that count. It must be finite if gamma is 1.
    """
    rewards, last = dataset.column("rewards").astype(float), dataset.column("terminations")
    ongoing, final = (
        [part.min(), part.max()] if len(part) else [] for part in (rewards[~last], rewards[last])
    )
    extremes = [*final, *(reward * discounted_steps(gamma, horizon) for reward in ongoing)]
    if math.isfinite(horizon):
        before, weight = discounted_steps(gamma, horizon - 1), gamma ** (horizon - 1)
        extremes += [*ongoing, *(reward * before + weight * end for reward in ongoing for end in final)]
    returns = logged_returns(dataset, gamma, horizon)
    slack = SLACK * max(np.ptp(returns), np.abs(returns).max())
    return float(max(min(extremes), returns.min() - slack)), float(min(max(extremes), returns.max() + slack))
