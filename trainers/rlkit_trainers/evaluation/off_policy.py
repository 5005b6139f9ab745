"""A policy's value from another's logs alone, by weighted importance sampling (Precup et al., 2000)."""

import logging
import math
from typing import Any

import numpy as np

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_data.progress import progress_bar
from rlkit_trainers.batches.sampling import scan, select
from rlkit_trainers.inference.policy import Policy

PROBABILITIES = "behavior_probabilities"
CONFIDENCE = 0.95
ENOUGH = 30  # Effective episodes below which the interval is not to be trusted.

logger = logging.getLogger(__name__)


def weighted_importance_sampling(log_weights: np.ndarray, returns: np.ndarray) -> dict[str, Any]:
    """value = sum of w * returns, where w = exp(log_weights) is scaled to sum to 1. Both are [episodes].

    The effective sample size is n = 1 / sum of w^2. The interval is Student's with n - 1 degrees of freedom
    and the delta method's variance, sum of w^2 * (returns - value)^2, times n / (n - 1). Without any weight
    there is no value, and with n below 2 no interval.
    """
    from scipy.special import stdtrit  # scipy is slow to import

    if not np.isfinite(log_weights).any():
        return {"value": None, "interval": None, "effective_sample_size": 0.0}
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    value, size, interval = float(weights @ returns), float(1 / (weights @ weights)), None
    if size >= 2:
        error = math.sqrt(np.square(weights * (returns - value)).sum() * size / (size - 1))
        margin = float(stdtrit(size - 1, (1 + CONFIDENCE) / 2)) * error
        interval = [value - margin, value + margin]
    return {"value": value, "interval": interval, "effective_sample_size": size}


def estimate_value(policy: Policy, dataset: Dataset, gamma: float) -> dict[str, Any]:
    """The return that the greedy policy would get, from the episodes that have `behavior_probabilities`.

    An episode weighs 1 / (the product of those) if the policy would have taken its every action, and else 0.
    """
    spec = dataset.schema.fields[PROBABILITIES]
    if spec.shape != () or spec.irregular:
        raise UnsuitableError(f"field '{PROBABILITIES}' is {spec}. Store that of the action taken: [T].")
    if spec.optional or "action_known" in dataset.schema.fields:
        names = {PROBABILITIES, "action_known"} & dataset.schema.fields.keys()
        episodes = (dataset.read(index, names) for index in range(len(dataset)))
        usable = [PROBABILITIES in e and bool(np.all(e.get("action_known", True))) for e in episodes]
        dataset = dataset[usable]
    log_weights, returns, unsupported = np.zeros(len(dataset)), np.zeros(len(dataset)), 0
    chosen = "proposed_actions" if "proposed_actions" in dataset.schema.fields else "actions"
    fields = ["states", chosen, "rewards", "action_masks", PROBABILITIES]
    with progress_bar(dataset.num_steps, "importance sampling", "step") as bar:
        for batch in scan(dataset, fields, frame_stack=1 + max(policy.history, 1)) if len(dataset) else ():
            logged, frames = batch[PROBABILITIES].astype(float), {"": batch["states"]}
            if (wrong := ~((logged > 0) & (logged <= 1 + 1e-6))).any():
                raise UnsuitableError(
                    f"field '{PROBABILITIES}' holds {logged[wrong][0]}. Store values above 0 and up to 1."
                )
            before = slice(-1) if policy.history else 0
            previous, states = (select(frames, (slice(None), frame))[""] for frame in (before, -1))
            actions = policy.act(states, batch.get("action_masks"), previous)
            agrees = (actions == batch[chosen]).reshape(len(actions), -1).all(axis=1)
            np.add.at(log_weights, batch["episode"], np.where(agrees, -np.log(logged), -np.inf))
            np.add.at(returns, batch["episode"], float(gamma) ** batch["step"] * batch["rewards"])
            unsupported += int((~agrees & (logged >= 1)).sum())
            bar.update(len(actions))
    estimate = weighted_importance_sampling(log_weights, returns)
    _warn(estimate["effective_sample_size"], unsupported)
    return estimate | {"episodes": len(dataset), "gamma": gamma, "unsupported_steps": unsupported}


def _warn(size: float, unsupported: int) -> None:
    if unsupported:
        logger.warning(
            "In %d steps the logger could never have taken this policy's action, so importance sampling is "
            "biased. Collect with --explore.",
            unsupported,
        )
    if size < ENOUGH:
        logger.warning(
            "Importance sampling rests on %.1f effective episodes, too few to trust. It needs many short "
            "episodes, logged by a policy that is near this one.",
            size,
        )
