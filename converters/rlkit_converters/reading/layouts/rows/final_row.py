"""Steps, and then a row that only holds the final state: its action is empty, NaN, or as in RLDS zero."""

import math
from dataclasses import replace

import numpy as np

from rlkit_converters.reading.columns import shape_of
from rlkit_converters.reading.cutting.ends import before, edges, marks_of
from rlkit_converters.reading.evidence import blank_rows, is_blank
from rlkit_converters.reading.layouts.rows.alignment import are_blank, has_spare_rows, without_last
from rlkit_converters.reading.log import Log
from rlkit_data.episode import ACTION_FIELDS
from rlkit_data.errors import FormatError

NAME, QUESTION = "final-row", "rows"


def read(log: Log) -> list[Log] | None:
    if NAME in log.choices:
        return [replace(log, align=without_last)]
    if has_dummy_actions(log) and are_blank(log, "rewards", np.flatnonzero(log.flags["dones"])):
        if are_blank(log, "rewards", np.flatnonzero(log.flags["episode_starts"])) and "rewards" in log.keys:
            log.doubt(
                "its first and last rewards are all 0, so it does not show which row a reward belongs to. "
                f"Pass --layout {NAME} if it is that of the action, as was taken, or --layout late-rewards."
            )
        return [replace(log, align=without_last)]
    if not log.length or not (log.is_table or is_blank(log.actions, log.length - 1, zeros=False)):
        return None
    if not (idle := _idle_rows(log)).any():
        return None
    # A flag on the last step does not part it from the final state below.
    is_start = log.flags.get("episode_starts", np.zeros(log.length, bool))
    if (steps := log.scalars("step")) is not None:
        is_start = is_start | (np.diff(steps.astype(float), prepend=-np.inf) < 0)
    late = before(idle & ~is_start)
    marks = {
        reason: (rows & ~late) | np.append(False, (rows & late)[:-1])
        for reason, rows in marks_of(log).items()
    }
    marked = replace(log, marks=marks, align=_if_idle)
    return [marked] if log.is_table or idle[edges(marked)[1]].all() else None


def has_dummy_actions(log: Log) -> bool:
    """Whether `is_first` and `is_last` are there, and the action on each last row is zero, not by chance."""
    if not (log.source("dones").lower() == "is_last" and {"episode_starts", "dones"} <= log.flags.keys()):
        return False
    lasts = np.flatnonzero(log.flags["dones"])
    is_telling = math.prod(shape_of(log.actions)[1:]) > 1 or len(lasts) >= 8
    return has_spare_rows(log) and is_telling and are_blank(log, "actions", lasts)


def _idle_rows(log: Log) -> np.ndarray:
    columns = [column for name in ACTION_FIELDS if (column := log.column(name)) is not None]
    return np.asarray(np.all([blank_rows(column, zeros=False) for column in columns], axis=0))


def _if_idle(log: Log) -> Log | None:
    if log.length < 2 or not _idle_rows(log)[-1]:
        return log
    if not is_blank(log.column("rewards"), log.length - 1):
        place = getattr(log.actions, "place", lambda _: "its last row")(-1)
        raise FormatError(
            f"{place} has a reward but no action. Fill in the cell, or pass --layout late-rewards."
        )
    log.note("took an episode's last row for its final state where that has no action")
    return without_last(log)
