"""Fitted Q evaluation (Le et al., arXiv:1903.08738)."""

import math
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import nn

from rlkit_data.returns import monte_carlo
from rlkit_trainers.evaluation.ensemble import BATCH_SIZE, MEMBERS, Ensemble
from rlkit_trainers.evaluation.imagined import EPISODES, imagine
from rlkit_trainers.evaluation.steps import ComparedSteps
from rlkit_trainers.optimizer import follow

TARGET_RATE = 0.3  # Fast, as a reward moves back by one target only each time that the target catches up.
MAX_STEPS = 20  # Of a target that follows the log.


def fitted_values(
    steps: ComparedSteps, gamma: float, horizon: float, bounds: tuple[float, float], updates: int, seed: int
) -> tuple[np.ndarray, bool]:
    """[MEMBERS] estimates of the mean of Q(s, policy(s)) over the first states, and whether a model helped.

    Q(s[t], a[t]) is fitted to r[t] + ... + gamma^n Q(s[t + n], policy(s[t + n])), where the policy would
    itself have taken the n - 1 logged actions between. Each member weighs the episodes at random, which is
    the Bayesian bootstrap. Q is a sigmoid between `bounds`, so it cannot run away. With a finite `horizon`,
    it also reads how many steps are left. If there are imagined steps, they are half of each batch.
    """
    low, high = bounds
    if high <= low:
        return np.full(MEMBERS, low), False
    rng = np.random.default_rng(seed)
    weights = rng.exponential(size=(MEMBERS, len(steps.starts)))
    sources = [(steps, weights)]
    if imagined := imagine(steps, weights, updates, rng):
        sources.append((imagined, np.eye(MEMBERS).repeat(EPISODES, axis=1)))
    streams = [_batches(*source, BATCH_SIZE // len(sources), gamma, horizon, rng) for source in sources]
    first = torch.cat([steps.states[steps.starts], steps.own_actions[steps.starts]], dim=1)
    first = _timed(first.expand(MEMBERS, -1, -1), np.full(weights.shape, horizon), horizon)
    network = Ensemble(first.shape[-1], 1)
    target = deepcopy(network).requires_grad_(False)

    def loss() -> torch.Tensor:
        follow(target, network, TARGET_RATE)
        inputs, earned, discounts, following = (
            torch.cat(p, dim=1) for p in zip(*map(next, streams), strict=True)
        )
        returns = earned + discounts * (low + (high - low) * target(following)[..., 0].sigmoid())
        shares = ((returns - low) / (high - low)).clamp(0, 1)
        return nn.functional.binary_cross_entropy_with_logits(network(inputs)[..., 0], shares)

    network.fit(loss, updates, "fitted Q evaluation")
    values = low + (high - low) * target(first)[..., 0].double().sigmoid().numpy()
    return np.average(values, axis=1, weights=weights), imagined is not None


def _timed(inputs: torch.Tensor, left: np.ndarray, horizon: float) -> torch.Tensor:
    """`inputs` [..., D] with the steps that are `left` [...], if those ever run out."""
    if math.isinf(horizon):
        return inputs
    clock = np.stack([2 * left / horizon - 1, np.log(np.maximum(left, 1) / horizon) + 1], axis=-1)
    return torch.cat([inputs, torch.from_numpy(clock).float()], dim=-1)


def _batches(
    steps: ComparedSteps,
    weights: np.ndarray,
    size: int,
    gamma: float,
    horizon: float,
    rng: np.random.Generator,
) -> Iterator[tuple[torch.Tensor, ...]]:
    """Without end, each [MEMBERS, size, ...]: Q's inputs, rewards, discounts, and Q's inputs after those."""
    index, last = np.arange(len(steps.step)), np.append(steps.step[1:] == 0, True)
    to_go = monte_carlo(steps.rewards, steps.terminations, last, gamma)
    parts = last | ~np.append((steps.agrees & steps.usable)[1:], False)  # From the log, after this step.
    together = np.minimum.accumulate(np.where(parts, index, len(index))[::-1])[::-1] - index + 1
    logged = torch.cat([steps.states[: len(index)], steps.actions], dim=1).numpy()
    own = torch.cat([steps.states, steps.own_actions], dim=1).numpy()
    for rows in steps.draw(weights, size, rng):
        left = (
            np.full(rows.shape, horizon)
            if math.isinf(horizon)
            else rng.integers(int(horizon), size=rows.shape) + 1
        )
        count = np.minimum(np.minimum(together[rows], MAX_STEPS), left).astype(int)
        ends = rows + count - 1
        earned = to_go[rows] - gamma ** (count - 1) * (to_go[ends] - steps.rewards[ends])
        discounts = gamma**count * (~steps.terminations[ends] & (left > count))
        yield (
            _timed(torch.from_numpy(logged[rows]), left, horizon),
            torch.from_numpy(earned).float(),
            torch.from_numpy(discounts).float(),
            _timed(torch.from_numpy(own[steps.following[ends]]), left - count, horizon),
        )
