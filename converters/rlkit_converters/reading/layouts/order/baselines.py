"""The buffers of stable-baselines3, which declare their action space. `ring` and `envs` do the rest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import as_numeric
from rlkit_schemas import ActionSpace, Discrete

NAME, QUESTION = "stable-baselines3", None


def read(log: Log) -> list[Log] | None:
    if not all(key in log.values for key in ("n_envs", "pos", "full")):
        return None
    space = log.values.get("action_space")
    log = replace(log, space=_declared(log, space) if isinstance(space, Mapping) else None)
    if log.constant("optimize_memory_usage") and "next_states" not in log.keys:
        log = _with_newest_state(log)
    return [log]


def _declared(log: Log, space: Mapping[str, Any]) -> ActionSpace | None:
    count, start, low, high = (as_numeric(space.get(key)) for key in ("n", "start", "low", "high"))
    if count is not None and start is not None and count.size == start.size == 1:
        return Discrete(count.item(), start.item())
    is_scaled = low is not None and high is not None and ((low != -1) | (high != 1)).any()
    actions = as_numeric(log.actions) if is_scaled and "advantages" not in log.values else None
    if actions is not None and np.abs(actions).max(initial=0) <= 1:
        log.note(
            "kept the actions as stable-baselines3 stores them, scaled to -1 to 1; the environment took "
            f"them scaled to its own bounds, {np.min(space['low']):g} to {np.max(space['high']):g}"
        )
    return None


def _with_newest_state(log: Log) -> Log:
    """The newest next state is written over the state in the row at `pos`, so that row is no step."""
    position, length = int(log.constant("pos")), log.length
    if not 0 <= position < length:
        return log
    steps = [(position + 1, length), (0, position)] if log.constant("full") else [(0, position)]
    states = log.spans(*steps, (position, position + 1)).states
    return log.spans(*steps).without("pos", "full").assigned(states=states)
