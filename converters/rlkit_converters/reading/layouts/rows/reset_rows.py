"""Gymnasium's vector environments reset in the step after an end, so the row after each flag is a dummy."""

from dataclasses import replace

import numpy as np

from rlkit_converters.reading.cutting.ends import marked, marks_of
from rlkit_converters.reading.evidence import log_breaks, resets_after
from rlkit_converters.reading.layouts.rows.alignment import without_last
from rlkit_converters.reading.log import Log

NAME, QUESTION = "reset-rows", "rows"


def read(log: Log) -> list[Log] | None:
    if NAME not in log.choices and not _has_sign(log):
        return None
    log.note("left out the row after each end, in which the environment only resets")
    marks = {reason: np.append(False, rows[:-1]) for reason, rows in marks_of(log).items()}
    return [replace(log, marks=marks, align=_without_dummy, is_episode=False)]


def _without_dummy(log: Log) -> Log | None:
    if log.length < 2 or not any(flags[-2] for flags in log.flags.values()):
        return log
    return without_last(log.assigned(next_states=None))


def _has_sign(log: Log) -> bool:
    """After each flag comes a row without a reward, and only after that does the state jump."""
    if "episode" in log.keys or log.marks is not None or not len(ends := np.flatnonzero(marked(log)[:-2])):
        return False
    rewards, unequal = log.scalars("rewards"), log_breaks(log)
    if rewards is None or rewards[ends + 1].any() or marked(log)[ends + 1].any():
        return False
    if unequal is not None and unequal[ends].any():
        return False
    is_telling = unequal is not None and len(ends) > 2 and rewards[ends + 2].all()
    if not (is_telling or (resets_after(log, ends + 1) and not resets_after(log, ends))):
        return False
    if unequal is None and (len(ends) < 3 or not rewards[ends + 2].all()):
        log.doubt(
            "its states jump one row after each end flag, as if that row only held the final state. All rows "
            f"were kept as steps. Pass --layout {NAME} to leave those out, or --layout steps."
        )
        return False
    return True
