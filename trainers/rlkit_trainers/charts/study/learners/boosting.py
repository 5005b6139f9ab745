"""The LightGBM policy: one exact step of policy improvement on run lengths, from the any-window rule.

Whichever statistic is tested, a step either alarms or does not. Alarming now, rather than going on under that
rule, shortens the run by a number of rows that the log tells. That is a gain under a fault and a loss in
control. So the better policy is a classifier of faulty steps, each weighted by those rows and by the chance
of reaching it. Further steps of improvement gain nothing, and forget the faults that are found soonest.
"""

import numpy as np
from scipy.special import expit

from rlkit_data.errors import UnsuitableError, require
from rlkit_trainers.charts.inputs import summaries
from rlkit_trainers.charts.policies import Boosted
from rlkit_trainers.charts.study.log import Log

ROUNDS = 250
SOFTNESS = 1 / 3  # standard deviations. A soft rule passes some alarms, so the policy learns beyond them too.
EAGERNESS = 0.8  # The trees alone would give this share of the ARL0. The threshold, set later, does the rest.
_UNFOUND = 20  # Rows that a fault is taken to last after its episode has ended.
_PARAMETERS = {"objective": "binary", "learning_rate": 0.1, "num_leaves": 4, "min_data_in_leaf": 200}
_PARAMETERS |= {"feature_fraction": 0.3, "max_bin": 63, "num_threads": 1, "verbose": -1}


def boost(log: Log, choices: tuple[int, ...], seed: int) -> Boosted:
    lightgbm, arl0 = require("lightgbm", "train"), log.settings["arl0"]
    highest, faulty = log.runs.excess[..., choices].max(axis=2), log.delays > 0
    testable = highest > -np.inf
    if not (log.faults == "none").any() or not (faulty & testable).any():
        raise UnsuitableError(f"{log.dataset.url} needs episodes with a fault and without. Use more of it.")
    hazards = expit((highest - _level(log, highest, arl0)) / SOFTNESS)
    gains, losses = (
        _stakes(hazards, log.lengths, _UNFOUND) * faulty,
        _stakes(hazards, log.leads, arl0) * ~faulty,
    )
    losses /= np.maximum((~faulty).sum(axis=0), 1)  # Young charts abound in the log, as faults end episodes.
    weights = (gains / gains[testable].sum() + losses / losses[testable].sum())[testable] * testable.sum()

    features = summaries(log.runs, choices, *np.nonzero(testable))
    rising = [1] * (features.shape[1] - 1) + [0]  # More excess never speaks against an alarm; age may.
    parameters = _PARAMETERS | {"seed": seed % 2**31, "monotone_constraints": rising}
    trees = lightgbm.train(parameters, lightgbm.Dataset(features, faulty[testable], weight=weights), ROUNDS)
    preference = np.full(highest.shape, -np.inf)
    preference[testable] = trees.predict(features, raw_score=True, num_threads=1)
    return Boosted(choices, trees, _level(log, preference, EAGERNESS * arl0))


def _stakes(hazards: np.ndarray, ends: np.ndarray, beyond: float) -> np.ndarray:
    """[E, T]: the chance of reaching each step, times the rows that follow if it does not alarm.

    Args:
        hazards: [E, T], the chance of an alarm at each step.
        ends: [E], how many steps are known. A run that outlasts them goes on for `beyond` rows.
    """
    stakes, remaining = np.zeros(hazards.shape), np.zeros(len(hazards))
    for step in reversed(range(hazards.shape[1])):
        stakes[:, step] = remaining = np.where(step >= ends - 1, beyond, remaining)
        remaining = 1 + (1 - hazards[:, step]) * remaining
    stakes[:, 1:] *= np.cumprod(1 - hazards[:, :-1], axis=1)
    return stakes


def _level(log: Log, scores: np.ndarray, arl0: float) -> float:
    """The level of `scores` [E, T] that the log's in-control rows first pass after `arl0` rows on average."""
    low, high = scores[np.isfinite(scores)].min(), scores.max()
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (low, middle) if _in_control_length(log, scores > middle) >= arl0 else (middle, high)
    return float(high)


def _in_control_length(log: Log, alarms: np.ndarray) -> float:
    """By Kaplan and Meier for the first steps, and then at the alarm rate of all later ones."""
    first, young = np.where(alarms.any(axis=1), alarms.argmax(axis=1), np.inf), min(log.leads.max() // 4, 32)
    at_risk = np.arange(alarms.shape[1]) < np.minimum(first + 1, log.leads)[:, None]
    events, exposed = (alarms & at_risk).sum(axis=0), at_risk.sum(axis=0)
    survival = np.cumprod(np.append(1, 1 - events[:young] / np.maximum(exposed[:young], 1)))
    return survival[:-1].sum() + survival[-1] * exposed[young:].sum() / max(events[young:].sum(), 0.5)
