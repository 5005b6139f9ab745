"""Rewards that come with the next state, as in DreamerV3 and d3rlpy 1.0: step t is (s[t], a[t], r[t + 1])."""

from dataclasses import replace
from functools import partial

import numpy as np

from rlkit_converters.reading.cutting.ends import edges
from rlkit_converters.reading.evidence import is_blank
from rlkit_converters.reading.layouts.rows.alignment import (
    BUT_FIRST,
    BUT_LAST,
    are_blank,
    as_steps,
    has_spare_rows,
)
from rlkit_converters.reading.layouts.rows.final_row import has_dummy_actions
from rlkit_converters.reading.log import Log

NAME, QUESTION = "late-rewards", "rows"


def read(log: Log) -> list[Log] | None:
    if NAME in log.choices or (has_spare_rows(log) and log.column("rewards") is not None and _has_sign(log)):
        return [replace(log, align=partial(as_steps, actions=BUT_LAST, rewards=BUT_FIRST))]
    return None


def _has_sign(log: Log) -> bool:
    if "stepid" in log.values or log.attributes.get("is_chunk"):
        return "episode_starts" in log.flags
    if log.constant("discrete_action") is not None and "version" not in {*log.values, *log.attributes}:
        if not are_blank(log, "rewards", edges(log)[0]):
            log.doubt(
                "it is from d3rlpy 1.0 or older, in which a step's reward is in the next row, but its "
                f"episodes start with a reward. Pass --layout {NAME} to confirm it, or --layout steps."
            )
        return True
    if is_blank(log.get("rewards"), 0, zeros=False):
        firsts, lasts = edges(log)
        return are_blank(log, "rewards", firsts, zeros=False) and are_blank(log, "actions", lasts)
    if not has_dummy_actions(log):
        return False
    starts, ends = (np.flatnonzero(log.flags[name]) for name in ("episode_starts", "dones"))
    return are_blank(log, "rewards", starts) and not are_blank(log, "rewards", ends)
