"""Telling when Q-values have left what the log could earn, and what to change."""

import math
from typing import Any

import numpy as np
from d3rlpy import algos
from d3rlpy.base import LearnableConfig

from rlkit_data import Dataset
from rlkit_trainers.batches.value_range import discounted_steps, logged_returns, value_range

SHARE = 0.005  # Of the states. So few suffice, as a policy is drawn to those that are overrated.

# What holds each algorithm to the log.
_RESTRAINTS: dict[type[LearnableConfig], tuple[str, str]] = {
    algos.AWACConfig: ("Raise", "lam"),
    algos.BCQConfig: ("Lower", "action_flexibility"),
    algos.CQLConfig: ("Raise", "conservative_weight"),
    algos.IQLConfig: ("Lower", "expectile"),
    algos.TD3PlusBCConfig: ("Lower", "alpha"),
    algos.DiscreteBCQConfig: ("Raise", "action_flexibility"),
    algos.DiscreteCQLConfig: ("Raise", "alpha"),
}


def runaway(values: np.ndarray, dataset: Dataset, config: Any, bonus: float = 0) -> str | None:
    """What to tell the user if `values`, of states of `dataset`, are far outside its `value_range`.

    Args:
        config: d3rlpy's.
        bonus: the most that the algorithm adds to a reward.
    """
    horizon = math.inf if config.gamma < 1 else int(dataset.episodes["length"].to_numpy().max())
    low, high = value_range(dataset, config.gamma, horizon)
    low, high = min(low, 0), max(high, 0)  # A network starts from 0.
    if not (usual := np.abs(logged_returns(dataset, config.gamma, horizon)).mean()):
        return None
    ceiling = high + max(usual / 2, high / 4) + bonus * discounted_steps(config.gamma, horizon)
    floor = low - max(usual / 2, -low / 4)
    if (values > ceiling).mean() > SHARE:
        found = f"up to {values.max():.4g}, where the log's rewards allow at most {high:.4g}"
        advice = _restraint(config)
    elif (values < floor).mean() > SHARE:
        found = f"down to {values.min():.4g}, where the log's rewards allow at least {low:.4g}"
        advice = (
            _change("Lower", "conservative_weight", config)
            if isinstance(config, algos.CQLConfig)
            else "Lower --learning-rate."
        )
    else:
        return None
    return f"The Q-values have run away: {found}. The policy is likely to play badly. {advice}"


def _restraint(config: Any) -> str:
    if type(config) not in _RESTRAINTS:
        return "Nothing holds this algorithm to the log, so train d3rlpy:cql, or lower --gamma."
    return _change(*_RESTRAINTS[type(config)], config) + " On the log of one greedy player, train bc."


def _change(verb: str, name: str, config: Any) -> str:
    return f"{verb} --{name.replace('_', '-')}, which is {getattr(config, name):g}."
