"""What the layouts share in which an episode of T steps has T + 1 rows."""

from dataclasses import replace

import numpy as np

from rlkit_converters.reading.columns import rows_of
from rlkit_converters.reading.evidence import is_blank
from rlkit_converters.reading.log import Log
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS
from rlkit_data.episode.arrays import step_count

BUT_FIRST, BUT_LAST = slice(1, None), slice(-1)

_MOST_CHECKED = 100


def has_spare_rows(log: Log) -> bool:
    """Whether it can have such a layout: nothing else gives a state after the last action."""
    return log.length > 0 and step_count(log.states) == log.length and "next_states" not in log.keys


def are_blank(log: Log, name: str, rows: np.ndarray, zeros: bool = True) -> bool:
    """Whether the actions or the rewards are blank in each of these rows; not if there are no rows."""
    column = log.actions if name == "actions" else log.column(name)
    return len(rows) > 0 and all(
        is_blank(column, row, zeros) for row in np.sort(rows[:_MOST_CHECKED]).tolist()
    )


def as_steps(log: Log, actions: slice, rewards: slice) -> Log | None:
    """Of one episode's rows, these of the actions and of the rewards. All else stays with its state."""
    if log.length < 2:
        return None
    rows = dict.fromkeys((*ACTION_FIELDS, "action_known", "next_states"), actions)
    rows |= dict.fromkeys(("rewards", "discount"), rewards)
    changes = {name: rows_of(c, rows[name]) for name in rows if (c := log.column(name)) is not None}
    for name in log.flags.keys() & END_FLAGS:  # A flag may be on the last step or on the final state.
        changes[name] = np.append(log.flags[name][:-2], log.flags[name][-2:].any())
    discounts = log.scalars("discount")
    if discounts is not None and "terminations" not in changes and rewards == BUT_FIRST:
        changes["terminations"] = (np.arange(1, log.length) == log.length - 1) & (discounts[-1] == 0)
    starts = [log.keys["episode_starts"]] if "episode_starts" in log.flags else []
    return replace(log.assigned(**changes).without(*starts), is_episode=False)


def without_last(log: Log) -> Log | None:
    """The steps of an episode whose last row holds nothing but the final state."""
    return as_steps(log, BUT_LAST, BUT_LAST)
