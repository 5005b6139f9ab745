"""What follows each decision, up to the same player's next one: move order, knock-outs and switches."""

from collections.abc import Sequence
from itertools import pairwise, permutations

import numpy as np

from rlkit_converters.showdown.parsing.protocol import PLACES, Event

_COLUMNS = {place: column for column, place in enumerate(PLACES)}
_LABELLED = frozenset({"move", "faint", "switch"})
# Four slots are classes 0 to 23, three 24 to 47, two 48 to 59, one 60 to 63, and none is 64.
MOVE_ORDERS = tuple(order for length in (4, 3, 2, 1, 0) for order in permutations(range(len(PLACES)), length))
_CLASSES = {order: number for number, order in enumerate(MOVE_ORDERS)}


def label_steps(events: Sequence[Event], positions: Sequence[int]) -> dict[str, np.ndarray]:
    """Labels for the decisions that fall at `positions` among the events.

    Returns:
        move_orders: [T] int64, the class of the slots of the first four moves; -1 if a slot repeats.
        kos, switches: [T, 4] float32 over p1a, p1b, p2a, p2b; 1 where the slot had a faint, or a switch.
    """
    orders = np.empty(len(positions), np.int64)
    marks = {kind: np.zeros((len(positions), len(PLACES)), np.float32) for kind in ("faint", "switch")}
    for step, (start, end) in enumerate(pairwise([*positions, len(events)])):
        movers = []
        for event in events[start:end]:
            if event[0] in _LABELLED and (column := _COLUMNS.get(event[1][:3])) is not None:
                if event[0] == "move":
                    movers.append(column)
                else:
                    marks[event[0]][step, column] = 1
        orders[step] = _CLASSES.get(tuple(movers[:4]), -1)
    return {"move_orders": orders, "kos": marks["faint"], "switches": marks["switch"]}
