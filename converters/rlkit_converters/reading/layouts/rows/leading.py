"""Rows that lead into their state, as in DreamerV2 and ExORL: step t is (s[t], a[t + 1], r[t + 1])."""

from dataclasses import replace
from functools import partial

import numpy as np

from rlkit_converters.reading.columns import rows_of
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
    if not has_spare_rows(log) or log.length < 2 or "stepid" in log.values or log.attributes.get("is_chunk"):
        return False
    has_flag = log.source("episode_starts").lower() == "is_first" and "episode_starts" in log.flags
    columns = [column for column in (log.actions, log.column("rewards")) if column is not None]
    has_gap = any(is_blank(column, 0, zeros=False) for column in columns)
    discounts = log.scalars("discount")
    if not (has_flag or has_gap or (discounts is not None and 0 < discounts[0] <= 1)):
        return False
    firsts = np.flatnonzero(log.flags["episode_starts"]) if has_flag else edges(log)[0]
    if not (are_blank(log, "actions", firsts) and are_blank(log, "rewards", firsts)):
        return False
    if has_gap or len(firsts) >= 8 or (has_flag and "dones" in log.flags) or not _may_choose_zero(log):
        return True
    is_likely = has_flag or not log.flags  # Who logs a discount in place of flags also logs the reset.
    taken = "each row was taken to lead into its state" if is_likely else "was taken for a step"
    log.doubt(
        f"its first row has action 0 and reward 0, and {taken}. Pass --layout steps if it is an ordinary "
        f"step, or --layout {NAME} if it only holds the first state."
    )
    return is_likely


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
        is_chance = _may_choose_zero(log) or (starts & before(starts)).any()
        starts &= (
            not is_chance and starts[1:].any() and resets_after(log, np.flatnonzero(starts[1:])) is not False
        )
    starts[0] = False
    return starts


def _may_choose_zero(log: Log) -> bool:
    """Whether an action of zeros is an ordinary one: the actions are whole numbers, and not one-hot."""
    actions = matrix(rows_of(log.actions, slice(1, 100)))
    if actions is None or (actions % 1).any():
        return actions is None
    return actions.shape[1] == 1 or not (actions.sum(axis=1) == 1).all()
