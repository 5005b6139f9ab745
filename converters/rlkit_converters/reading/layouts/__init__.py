"""The layouts: what the values of a log mean. Each is a module, and is asked in the order of `LAYOUTS`."""

from collections.abc import Iterable
from typing import Protocol

from rlkit_converters.reading.layouts.endings import auto_reset, endless, goal_flags, one_episode, rounds
from rlkit_converters.reading.layouts.keys import no_next_state, spellings, tianshou, torchrl, tuples
from rlkit_converters.reading.layouts.marks import episode_terminals, next_names, not_done, splits
from rlkit_converters.reading.layouts.order import baselines, envs, episodes, padding, ring
from rlkit_converters.reading.layouts.rows import final_row, late_rewards, leading, ogbench, reset_rows
from rlkit_converters.reading.log import Log


class Layout(Protocol):
    """
    Attributes:
        NAME: as `convert` prints it.
        QUESTION: what it decides, if `--layout NAME` may decide that instead; else None. Of the layouts that
            answer one question, at most one applies.
    """

    NAME: str
    QUESTION: str | None

    def read(self, log: Log) -> Iterable[Log] | None:
        """The logs that this one holds, if it has the layout or the user says so; else None."""


LAYOUTS: list[Layout] = [
    *(
        tuples,
        tianshou,
        torchrl,
        spellings,
        no_next_state,
    ),
    *(baselines, ring, envs, episodes, padding),
    *(next_names, not_done, splits, episode_terminals),
    *(leading, late_rewards, final_row, ogbench, reset_rows),
    *(goal_flags, rounds, one_episode, endless, auto_reset),
]

STEPS = "steps"
"""The plain answer to every question: each row is a step, and each flag an end."""

CHOICES = (STEPS, *(layout.NAME for layout in LAYOUTS if layout.QUESTION), *tuples.ORDERS)
"""The values of `--layout`."""

_QUESTIONS = {layout.NAME: layout.QUESTION for layout in LAYOUTS}


def may_apply(layout: Layout, log: Log) -> bool:
    """Not if the user has given another answer to its question."""
    if layout.QUESTION is None or layout.NAME in log.choices:
        return True
    return not any(choice == STEPS or _QUESTIONS.get(choice) == layout.QUESTION for choice in log.choices)


def after(layout: Layout, remaining: list[Layout]) -> list[Layout]:
    """Those that may still apply once this one has."""
    return [other for other in remaining if other.QUESTION is None or other.QUESTION != layout.QUESTION]
