"""Whether a log shows what a policy's actions lead to."""

import math

import numpy as np
import torch

from rlkit_trainers.evaluation.steps import ComparedSteps

REFERENCE = 16_384  # Logged steps that are searched.
NEIGHBOURS = 30
WALKERS, WALK = 32, 100
PROBES = 512
LEAST_GAP = 0.25  # Continuous actions nearer than this, in standard deviations, are alike.


def unsupported_share(steps: ComparedSteps, gamma: float, horizon: float, seed: int) -> float:
    """The discounted share of the policy's steps whose action the log never takes in a similar state.

    The policy's steps are pieced together from the log (Fonteneau et al., 2010): from a first state, go on
    as did the neighbour whose action is nearest to the policy's. Even the logger's own actions lack a like
    neighbour at times, so only the excess over their share counts.
    """
    rng, weights = np.random.default_rng(seed), steps.weights
    size = min(REFERENCE, int(steps.usable.sum()))
    reference = rng.choice(len(weights), size, replace=False, p=weights / weights.sum())
    probes = reference[:PROBES]
    usual, _ = _nearest(steps, reference, probes, steps.actions[probes], others_only=True)
    limit = 0 if steps.discrete else max(float(np.quantile(usual, 0.95)), LEAST_GAP)
    chance = 0.0 if steps.tabular else float(np.mean(usual > limit))

    rows, unsupported, total = rng.choice(steps.starts, WALKERS), 0.0, 0.0
    for step in range(int(min(WALK, horizon))):
        gaps, taken = _nearest(steps, reference, rows, steps.own_actions[rows])
        unsupported += gamma**step * (gaps > limit).sum()
        total += gamma**step * len(rows)
        if not len(rows := steps.following[taken[~steps.terminations[taken]]]):
            break
    return 1.0 if chance == 1 else max((unsupported / total - chance) / (1 - chance), 0.0)


def _nearest(
    steps: ComparedSteps,
    reference: np.ndarray,
    rows: np.ndarray,
    actions: torch.Tensor,
    others_only: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how far its action is from the nearest of its neighbours', and one such neighbour."""
    distances = torch.cdist(steps.states[rows], steps.states[reference])
    if others_only:
        distances[torch.from_numpy(rows[:, None] == reference)] = math.inf
    count = 1 if steps.tabular else min(NEIGHBOURS + 3 * steps.actions.shape[1], len(reference))
    # All that tie count, as a state may recur thousands of times. The margin is for rounding.
    radius = distances.topk(count, largest=False).values[:, -1:] + 0.02
    row, column = (distances <= radius).nonzero(as_tuple=True)
    gaps = (actions[row] - steps.actions[reference][column]).square().mean(dim=1).sqrt()
    order = np.lexsort((torch.rand(len(row)).numpy(), gaps.numpy(), row.numpy()))
    best = order[np.searchsorted(row.numpy(), np.arange(len(rows)))]
    return gaps.numpy()[best], reference[column.numpy()[best]]
