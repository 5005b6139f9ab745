"""A policy's value from another's logs alone, by weighted importance sampling (Precup et al., 2000)."""

import logging
import math
from typing import Any

import numpy as np

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_trainers.evaluation.shadowing import Actor, shadow

PROBABILITIES = "behavior_probabilities"
CONFIDENCE = 0.95
ENOUGH = 30  # Effective episodes below which the interval is not to be trusted.
_NO_ESTIMATE: dict[str, Any] = {
    "value": None,
    "interval": None,
    "effective_sample_size": 0.0,
    "per_decision": None,
}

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


def per_decision(log_weights: np.ndarray, rewards: np.ndarray, step: np.ndarray) -> float | None:
    """The sum over t of the weighted mean of rewards[t], by each episode's weight up to that step.

    All are [N], with episodes end to end. One that has ended keeps its last weight, and earns nothing. If at
    some step no episode has any weight, there is no value.
    """
    last = np.append(step[1:] == 0, True)
    totals, ended = np.full((2, step.max() + 2), -np.inf)
    np.logaddexp.at(totals, step, log_weights)
    np.logaddexp.at(ended, step[last] + 1, log_weights[last])
    totals = np.logaddexp(totals, np.logaddexp.accumulate(ended))[step]
    return float(np.exp(log_weights - totals) @ rewards) if np.isfinite(totals).all() else None


def estimate_value(actor: Actor, dataset: Dataset, gamma: float, horizon: float = math.inf) -> dict[str, Any]:
    """The return that the greedy policy would get, from the episodes that have `behavior_probabilities`.

    An episode weighs 1 / (the product of those) if the policy would have taken its every action, and else 0.
    `per_decision` counts its rewards until the first action that the policy would not have taken.
    """
    spec = dataset.schema.fields[PROBABILITIES]
    if spec.shape != () or spec.irregular:
        raise UnsuitableError(f"field '{PROBABILITIES}' is {spec}. Store that of the action taken: [T].")
    if spec.optional or "action_known" in dataset.schema.fields:
        names = {PROBABILITIES, "action_known"} & dataset.schema.fields.keys()
        episodes = (dataset.read(index, names) for index in range(len(dataset)))
        usable = [PROBABILITIES in e and bool(np.all(e.get("action_known", True))) for e in episodes]
        dataset = dataset[usable]
    parts, unsupported = [], 0
    for batch in shadow(actor, dataset, [PROBABILITIES], "importance sampling"):
        logged, counted = batch[PROBABILITIES].astype(float), batch["step"] < horizon
        if (wrong := ~((logged > 0) & (logged <= 1 + 1e-6))).any():
            raise UnsuitableError(
                f"field '{PROBABILITIES}' holds {logged[wrong][0]}. Store values above 0 and up to 1."
            )
        agrees = (batch["own_actions"] == batch["logged_actions"]).reshape(len(logged), -1).all(axis=1)
        log_ratios = np.where(agrees, -np.log(logged), -np.inf)
        rewards = float(gamma) ** batch["step"] * batch["rewards"]
        parts.append([values[counted] for values in (log_ratios, rewards, batch["step"])])
        unsupported += int((~agrees & (logged >= 1) & counted).sum())
    estimate = _both_estimates(*map(np.concatenate, zip(*parts, strict=True))) if parts else _NO_ESTIMATE
    _warn(estimate["effective_sample_size"], unsupported)
    return estimate | {"episodes": len(dataset), "gamma": gamma, "unsupported_steps": unsupported}


def _both_estimates(log_ratios: np.ndarray, rewards: np.ndarray, step: np.ndarray) -> dict[str, Any]:
    starts = np.flatnonzero(step == 0)
    whole = weighted_importance_sampling(
        np.add.reduceat(log_ratios, starts), np.add.reduceat(rewards, starts)
    )
    so_far = np.concatenate([episode.cumsum() for episode in np.split(log_ratios, starts[1:])])
    return whole | {"per_decision": per_decision(so_far, rewards, step)}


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
