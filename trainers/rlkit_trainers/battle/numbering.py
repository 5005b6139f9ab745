"""What the action numbers of a battle dataset mean, read from its schema's hints."""

from typing import NamedTuple

import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema

POSITIONS, MOVES = range(1, 7), range(1, 5)
ACTION_KINDS = ("team", "move", "switch", "move_and_switch", "gimmick")
_HINTS = ("slots", "slot_options", "preview_offset", "previews", "decision_kinds", "move_orders")


class Option(NamedTuple):
    """One slot's part of an action, such as `move 2 +1 terastallize`."""

    verb: str
    number: int = 0
    target: int = 0
    gimmick: str = ""


class Numbering:
    """Turn actions are the slots' `options` as digits; team choices start at `preview_offset`."""

    def __init__(self, schema: Schema) -> None:
        hints = schema.hints
        if any(hint not in hints for hint in _HINTS):
            raise UnsuitableError("it does not hold Pokemon battles. Convert Showdown logs, or train bc.")
        self.slots: int = hints["slots"]
        self.options = [_parse_option(option) for option in hints["slot_options"]]
        self.preview_offset: int = hints["preview_offset"]
        self.previews = [[int(position) - 1 for position in preview] for preview in hints["previews"]]
        self.decision_kinds: list[str] = hints["decision_kinds"]
        self.move_orders = [tuple(map(int, order)) for order in hints["move_orders"]]
        self.turn_actions: int = len(self.options) ** self.slots
        self.size = max(self.turn_actions, self.preview_offset + len(self.previews))

    def action_kinds(self, actions: np.ndarray, decision_kinds: np.ndarray) -> np.ndarray:
        """[B], indices into `ACTION_KINDS`. A slot that passes does not count."""
        parts = np.unravel_index(actions.clip(0, self.turn_actions - 1), (len(self.options),) * self.slots)
        traits = np.array([(o.verb == "move", o.verb == "switch", bool(o.gimmick)) for o in self.options])
        moves, switches, gimmick = traits[np.stack(parts)].max(axis=0).T
        kinds = {
            "team": decision_kinds == self.decision_kinds.index("teampreview"),
            "gimmick": gimmick,
            "move_and_switch": moves & switches,
            "switch": switches,
        }
        return np.select(
            list(kinds.values()), list(map(ACTION_KINDS.index, kinds)), ACTION_KINDS.index("move")
        )


def _parse_option(text: str) -> Option:
    verb, *words = text.split()
    numbers = [int(word) for word in words if not word.isalpha()]
    number, target = [*numbers, 0, 0][:2]
    return Option(verb, number, target, "".join(word for word in words if word.isalpha()))
