"""Next states from an environment that resets by itself: at an end they are the next episode's first."""

import numpy as np

from rlkit_converters.reading.cutting.ends import marked
from rlkit_converters.reading.evidence import log_breaks, resets_after
from rlkit_converters.reading.log import Log

NAME, QUESTION = "auto-reset", "final states"


def read(log: Log) -> list[Log] | None:
    if log.align or "has_next" in log.values or "next_states" not in log.keys:
        return None
    ends = marked(log)
    rows = np.flatnonzero(ends[:-1])
    if NAME not in log.choices:
        if len(rows) < 2 or (unequal := log_breaks(log)) is None or unequal[rows].any():
            return None
        if (is_reset := resets_after(log, rows)) is None:
            log.doubt(
                "at each end its next state is the following row's state, and was kept as the final state. "
                f"Pass --layout steps to confirm it, or --layout {NAME} if the environment had already reset."
            )
        if not is_reset:
            return None
    log.note("kept no final states, as the next state at each end is the first of the following episode")
    return [log.assigned(has_next=~ends)]
