"""Rows that lead into their state, as in DreamerV2 and ExORL: step t is (s[t], a[t + 1], r[t + 1])."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from rlkit_converters.reading.columns import rows_of, shape_of
from rlkit_converters.reading.cutting.ends import before, edges, marks_of
from rlkit_converters.reading.evidence import blank_rows, is_blank, matrix, resets_after
from rlkit_converters.reading.layouts.rows.alignment import BUT_FIRST, are_blank, as_steps, has_spare_rows
from rlkit_converters.reading.log import Log

NAME, QUESTION = "leading", "rows"


def read(log: Log) -> list[Log] | None:
    if NAME not in log.choices and not _has_sign(log):
        return None
    if (
        log.flags.keys() <= {"terminations"}
        and "episode" not in log.keys
        and (starts := _blank_starts(log)).any()
    ):
        log = replace(log, marks={**marks_of(log), "the next row is blank": before(starts)}, is_episode=False)
    return [replace(log, align=partial(as_steps, actions=BUT_FIRST, rewards=BUT_FIRST))]


def _has_sign(log: Log) -> bool:
    """A first row of NaN; or of zeros, together with `is_first` or `discount`."""
    if not has_spare_rows(log) or "stepid" in log.values or log.attributes.get("is_chunk"):
        return False
    has_flag = log.source("episode_starts").lower() == "is_first" and "episode_starts" in log.flags
    is_named = has_flag or log.column("discount") is not None
    rewards = log.column("rewards")
    if not (
        is_named
        or is_blank(log.actions, 0, zeros=False)
        or (rewards is not None and is_blank(rewards, 0, zeros=False))
    ):
        return False
    firsts = np.flatnonzero(log.flags["episode_starts"]) if has_flag else edges(log)[0]
    if not (are_blank(log, "actions", firsts) and are_blank(log, "rewards", firsts)):
        return False
    is_zero = not are_blank(log, "actions", firsts, zeros=False) and not are_blank(
        log, "rewards", firsts, zeros=False
    )
    if is_zero and _is_one_choice(log) and len(firsts) < 8 and not (has_flag and "dones" in log.flags):
        log.doubt(
            "its first row has action 0 and reward 0, so each row was taken to lead into its state. "
            f"Pass --layout {NAME} to confirm it, or --layout steps if that is an ordinary step."
        )
    return True


def _blank_starts(log: Log) -> np.ndarray:
    """[rows] bool: where further episodes start, in a log that does not mark them."""
    rewards = log.column("rewards")
    columns = [log.actions] if rewards is None else [log.actions, rewards]
    starts = np.any([blank_rows(column, zeros=False) for column in columns], axis=0)
    if starts[0]:
        starts &= np.all([blank_rows(column) for column in columns], axis=0)
    else:
        starts = np.all([blank_rows(column) for column in columns], axis=0)
        # Zeros are also an ordinary choice, or a pause.
        is_chance = _is_one_choice(log) or (starts & before(starts)).any()
        starts &= (
            not is_chance and starts[1:].any() and resets_after(log, np.flatnonzero(starts[1:])) is not False
        )
    starts[0] = False
    return starts


def _is_one_choice(log: Log) -> bool:
    if math.prod(shape_of(log.actions)[1:]) > 1:
        return False
    actions = matrix(rows_of(log.actions, slice(1, 100)))
    return actions is None or not (actions % 1).any()
