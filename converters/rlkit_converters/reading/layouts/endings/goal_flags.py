"""A flag that is set in every row near the goal while the walk goes on, as in D4RL's AntMaze."""

from dataclasses import replace

import numpy as np

from rlkit_converters.reading.cutting.ends import before
from rlkit_converters.reading.evidence import log_breaks, resets_after
from rlkit_converters.reading.log import Log

NAME, QUESTION = "goal-flags", "rows"


def read(log: Log) -> list[Log] | None:
    name = next((name for name in ("terminations", "dones") if name in log.flags), None)
    if name is None or (NAME not in log.choices and not _has_sign(log, log.flags[name])):
        return None
    goal, source = log.flags[name], log.source(name)
    if NAME not in log.choices:
        log.doubt(
            f"'{source}' is set in runs of rows through which the states go on, so it was taken to mark a "
            f"goal. Pass --layout {NAME} to confirm it, or --layout steps to end an episode at each such row."
        )
    log.note(f"kept '{source}' as the field 'at_goal'")
    ends = np.zeros(log.length, bool)
    if not log.flags.get("truncations", ends).any():  # Then a run may last until the episode ends.
        lasts = np.flatnonzero(goal & ~before(goal))
        ends[lasts] = _is_over_after(log, lasts[lasts < log.length - 1])
    others = (log.keys[flag] for flag in ("terminations", "dones") if flag in log.flags)
    log = log.without(*others).assigned(terminations=ends, at_goal=goal)
    return [replace(log, sources={**log.sources, "terminations": source})]


def _has_sign(log: Log, goal: np.ndarray) -> bool:
    inside = np.flatnonzero(goal & before(goal))
    if "episode" in log.keys or log.marks is not None or 3 * len(inside) < goal.sum() or not len(inside):
        return False
    has_time_outs = log.flags.get("truncations", goal[:0])[:-1].any()
    if (
        log.is_episode
        and not has_time_outs
        and (goal[goal.argmax() :].all() or not _is_over_after(log, np.flatnonzero(goal[:-1] & ~goal[1:])))
    ):
        return False  # It is one episode anyway.
    if (unequal := log_breaks(log)) is not None:
        return bool(2 * unequal[inside].sum() < len(inside)) and not resets_after(log, inside)
    is_reset = resets_after(log, inside)
    if is_reset is None and has_time_outs and 2 * len(inside) > goal.sum():
        log.doubt(
            "its terminations come in runs of rows, and each was taken to end an episode. Pass --layout "
            f"steps to confirm it, or --layout {NAME} if they only mark a goal."
        )
    return is_reset is False


def _is_over_after(log: Log, rows: np.ndarray) -> bool:
    if (unequal := log_breaks(log)) is not None:
        return bool(unequal[rows].all())
    return not len(rows) or bool(resets_after(log, rows))
