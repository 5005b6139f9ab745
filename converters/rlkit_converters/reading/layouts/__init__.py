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
    """A module with these names."""

    @property
    def NAME(self) -> str:
        """As `convert` prints it."""

    @property
    def QUESTION(self) -> str | None:
        """What it decides, if `--layout NAME` may decide that instead. Only one layout answers a question."""

    def read(self, log: Log) -> Iterable[Log] | None:
        """The logs that this one holds, if it has the layout or the user says so; else None."""


_KEYS: list[Layout] = [tuples, tianshou, torchrl, spellings, no_next_state]
_ORDER: list[Layout] = [baselines, ring, envs, episodes, padding]
_MARKS: list[Layout] = [next_names, not_done, splits, episode_terminals]
_ROWS: list[Layout] = [leading, late_rewards, final_row, ogbench, reset_rows]
_ENDINGS: list[Layout] = [goal_flags, rounds, one_episode, endless, auto_reset]
LAYOUTS = [*_KEYS, *_ORDER, *_MARKS, *_ROWS, *_ENDINGS]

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
