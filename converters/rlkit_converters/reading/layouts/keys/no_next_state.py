"""A next state of None, which says that the episode terminated and gives no final state."""

from dataclasses import replace
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np

from rlkit_converters.reading.cutting.ends import marked
from rlkit_converters.reading.log import Log

NAME, QUESTION = "no next state", None


def read(log: Log) -> list[Log] | None:
    following = log.column("next_states") if "next_states" in log.keys else None
    if not isinstance(following, list | tuple) or not isinstance(log.column("states"), list | tuple):
        return None
    absent = np.fromiter(map(is_, following, repeat(None)), bool, len(following))
    if not absent[: -1 if log.is_episode else None].any():
        return None
    terminations = log.flags.get(
        "terminations", log.flags.get("dones", absent) & ~log.flags.get("truncations", np.False_)
    )
    sources = {"terminations": log.source("terminations") or log.source("dones") or "next state is None"}
    changes = {"terminations": terminations | (absent & ~marked(log)), "has_next": ~absent}
    log = log.assigned(next_states=filled(following, log.states), **changes)
    return [replace(log, sources={**log.sources, **sources}, is_episode=False)]


def filled(following: Any, states: Any) -> Any:
    """With the state itself where the next one is None."""
    if isinstance(following, np.ndarray) or not any(cell is None for cell in following):
        return following
    return [state if cell is None else cell for cell, state in zip(following, states, strict=True)]
