"""A log that is one episode, although it has end flags before its last row, or next states that differ."""

from dataclasses import replace

import numpy as np

from rlkit_converters.reading.cutting.ends import marked, numbered
from rlkit_converters.reading.evidence import log_breaks, resets_after, strides
from rlkit_converters.reading.log import Log

NAME, QUESTION = "one-episode", "rows"

_MOST_STRAY_FLAGS = 2
_FLAGS = f"Pass --layout {NAME} to confirm it, or --layout steps to cut it there."


def read(log: Log) -> list[Log] | None:
    if NAME in log.choices:
        return [replace(log, is_whole=True)]
    if not log.is_episode or log.length < 2 or log.marks is not None or numbered(log):
        return None
    ends, unequal = marked(log), log_breaks(log)
    early = np.flatnonzero(ends[:-1])
    if not len(early):
        if unequal is None or not ends[-1] or not unequal[:-1].all():
            return None
        log.doubt(f"it was kept as one episode, though no next state is the following row's state. {_FLAGS}")
        return [replace(log, is_whole=True)]
    if unequal is not None and unequal[early].any():
        return None
    if ends[early[0] :].all() and early[0] > 0:  # The flag stays set once the task is solved.
        return [replace(log, marks={})]
    is_few = np.count_nonzero(np.diff(early, prepend=-2) > 1) <= _MOST_STRAY_FLAGS
    if not is_few or strides(log) is None or resets_after(log, early):
        return None
    log.doubt(
        f"it was kept as one episode, as its states go on through an end flag before the last row. {_FLAGS}"
    )
    return [replace(log, marks={})]
