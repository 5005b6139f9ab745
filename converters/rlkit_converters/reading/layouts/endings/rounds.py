"""The rounds of a bandit, as in the Open Bandit Dataset: each row is a terminated episode of one step."""

from dataclasses import replace

import numpy as np

from rlkit_converters.reading.log import Log

NAME, QUESTION = "rounds", "rows"

_PROPENSITIES = ("propensity_score", "propensity", "pscore")


def read(log: Log) -> list[Log] | None:
    if NAME not in log.choices and not _has_sign(log):
        return None
    every = np.ones(log.length, bool)
    log = log.assigned(terminations=every, truncations=None, dones=None, episode=None)
    return [replace(log, marks={"each row is a round": every}, is_episode=False)]


def _has_sign(log: Log) -> bool:
    key = next((key for key in _PROPENSITIES if key in log.values), None)
    if key is None or log.flags or not log.keys.keys().isdisjoint(("episode", "step", "next_states")):
        return False
    is_open_bandit = key == "propensity_score" and log.source("actions") == "item_id"
    taken = (
        "each row was taken for a round of its own"
        if is_open_bandit
        else "its rows were taken for one episode"
    )
    log.doubt(
        f"it has '{key}' and no ends, and {taken}. Pass --layout {NAME} if the rows are independent, "
        "or --layout one-episode if each follows from the last."
    )
    return is_open_bandit
