"""Blank rows at the end, of an array that was made too long; and rows that go on after an episode's end."""

import numpy as np

from rlkit_converters.reading.columns import rows_of
from rlkit_converters.reading.cutting.ends import marked
from rlkit_converters.reading.evidence import blank_rows, is_blank, matrix
from rlkit_converters.reading.layouts.order.axes import ENVS, EPISODES
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import step_count

NAME, QUESTION = "padded", "padding"


def read(log: Log) -> list[Log] | None:
    if log.length < 2 or not (used := _before_blank_rows(log) or _before_repeated_flags(log)):
        return None
    log.note("left out the padding after the last step; --layout steps keeps it")
    return [log.spans((0, used))]


def _before_blank_rows(log: Log) -> int | None:
    last = log.length - 1
    if not all(is_blank(column, last) for column in (log.column("rewards"), log.actions, log.states)):
        return None
    blank = blank_rows(log.states)
    if blank.all():
        return None
    filled = int(np.flatnonzero(~blank)[-1]) + 1
    used = filled - ((step_count(log.states) or 0) - log.length)
    tail, ends = log.spans((max(used, 0), log.length)), marked(log)
    if used < 1 or not all(c is None or blank_rows(c).all() for c in (tail.actions, tail.column("rewards"))):
        return None
    if NAME in log.choices or ends[used - 1]:
        return used
    if ends[used:].any() or blank[:filled].any():  # A blank state is one like any other here.
        return None
    if (following := log.column("next_states")) is not None:
        return None if is_blank(following, used - 1) else used
    state = matrix(rows_of(log.states, slice(used - 1, used)))
    is_measured = state is not None and state.size > 1 and state.dtype.kind == "f" and (state % 1).any()
    has_axis = not {EPISODES, ENVS}.isdisjoint(log.layouts)
    return used if has_axis or (is_measured and log.length - used > 1) else None


def _before_repeated_flags(log: Log) -> int | None:
    """In an axis of episodes, one that has ended may have its flag set in all further rows."""
    if EPISODES not in log.layouts or not (ends := marked(log))[-2:].all():
        return None
    first = int(ends.argmax())
    return first + 1 if ends[first:].all() else None
