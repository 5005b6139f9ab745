"""Transitions as tuples, such as (s, a, r, s', done). The values tell which slot is which."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import row_bytes, shape_of, size_of
from rlkit_converters.reading.evidence import breaks, matrix
from rlkit_converters.reading.layouts.keys import no_next_state
from rlkit_converters.reading.limits import ALWAYS_ALLOWED
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import as_numeric
from rlkit_data.errors import FormatError

NAME, QUESTION = "tuples", None
ORDERS = {"sars": 3, "sasr": 2}
"""The values of `--layout` that say which slot is the next state."""

_SAMPLE_ROWS, _SAMPLE_BYTES = 2000, 16 << 20
_BY_HAND = "Name the slots, as in --map 0=states --map 1=actions --map 2=rewards"


def read(log: Log) -> list[Log] | None:
    if len(log.values) < 2 or list(log.values) != [str(slot) for slot in range(len(log.values))]:
        return None
    for slot, column in log.values.items():
        log.check_list(f"slot {slot}", column)
    mapped = {slot: log.options.renames[slot] for slot in log.values if slot in log.options.renames}
    count = max(min(_SAMPLE_ROWS, _SAMPLE_BYTES // max(row_bytes(log.values["0"]), 1)), 8)
    free = {slot: column[:count] for slot, column in log.values.items() if slot not in mapped}
    names = {slot: f"slot_{slot}" for slot in free} | mapped
    if "states" not in mapped.values():
        names |= _inferred(free, log)
    order = (f"'{slot}' as {names[slot]}" for slot in log.values if names[slot])
    log.note(f"read the slots of its tuples: {', '.join(order)}")
    values = {names[slot] or slot: column for slot, column in log.values.items()}
    log = replace(
        log, values=values, sources={name: f"slot {slot}" for slot, name in names.items()}, is_episode=False
    )
    log = next(iter(no_next_state.read(log) or [log]))
    values = {key: _stacked(column, key) for key, column in log.values.items()}
    states, following = values.get("states"), values.get("next_states")
    if isinstance(states, np.ndarray) and isinstance(following, np.ndarray) and states.dtype.kind == "f":
        values["next_states"] = following.astype(states.dtype, copy=False)
    return [replace(log, values=values)]


def _inferred(slots: dict[str, Any], log: Log) -> dict[str, str]:
    """The state comes first, and the action before the reward."""
    first, *others = slots
    following = _next_slot(slots, log)
    rest = [slot for slot in others if slot != following]
    if not rest:
        raise FormatError(f"its tuples have no slot for the action. {_BY_HAND}.")
    names = {first: "states", following: "next_states", rest[0]: "actions"}
    values = {slot: matrix(slots[slot]) for slot in rest}
    unequal = breaks(slots[first], no_next_state.filled(slots[following], slots[first]))
    flags = [
        slot
        for place, slot in enumerate(rest[1:], start=1)
        if _is_flag(values[slot], unequal, usual=place > 1 and int(slot) > int(following))
        and not _is_next_action(values[slot], values[rest[0]], unequal)
    ]
    numbers = [slot for slot in rest[1:] if slot not in flags and values[slot] is not None]
    if len(flags) > 1 and not numbers:  # A reward of true or false.
        numbers, flags = flags[:1], flags[1:]
    if any(int(slot) < int(following) for slot in numbers[1:]) or len(flags) > 2:
        raise FormatError(f"its tuples have several slots that may be the reward or the end. {_BY_HAND}.")
    names |= dict(zip(numbers, ["rewards"], strict=False))
    return names | dict(
        zip(flags, ["dones"] if len(flags) == 1 else ["terminations", "truncations"], strict=False)
    )


def _next_slot(slots: dict[str, Any], log: Log) -> str:
    """The one that the following tuple starts with."""
    first, *others = slots
    for order in ORDERS.keys() & log.choices:
        if ORDERS[order] < len(slots):
            return list(slots)[ORDERS[order]]
    states, shares = slots[first], {}
    if matrix(states) is None and len(slots) > 3:
        raise FormatError(
            "the first slot of its tuples is not numbers in one shape, as when the (state, info) of a reset "
            f"is logged whole. Log only the state. If that is in another slot: {_BY_HAND.lower()}."
        )
    for slot in others:
        if (unequal := breaks(states, no_next_state.filled(slots[slot], states))) is not None:
            shares[slot] = 1 - unequal.sum() / max(len(unequal) - 1, 1)
    ranked = sorted(shares, key=lambda slot: -shares[slot])
    if ranked and len(states) > 1:
        lead = shares[ranked[0]] - max((shares[slot] for slot in ranked[1:]), default=0)
        if shares[ranked[0]] >= 0.5 and lead > 0.1:
            return ranked[0]
    # The tuples are shuffled, so only the shape can tell. An action with that of the state comes second.
    alike = [slot for slot in shares if slot != others[0]]
    if np.prod(shape_of(states)[1:]) > 1 and len(alike) == 1 and (len(shares) == 1 or alike[0] != others[1]):
        return alike[0]
    if not shares or (list(shares) == others[:1] and len(others) < 4):
        raise FormatError(f"its tuples hold no next state, so their order is not known. {_BY_HAND}.")
    raise FormatError(
        "its tuples do not follow each other, so the slot of the next state is not known. Pass --layout sars "
        f"for (s, a, r, s', ...) or --layout sasr for (s, a, s', r, ...). Or: {_BY_HAND.lower()}."
    )


def _is_flag(values: np.ndarray | None, unequal: np.ndarray | None, usual: bool) -> bool:
    """Out of its `usual` place a flag must be of type bool, or be set at breaks and nowhere else."""
    if values is None or not np.isin(values, (0, 1)).all():
        return False
    if usual:
        return True
    rare = np.asarray(values.any(axis=1) if values.mean() < 0.5 else ~values.all(axis=1))
    is_at_breaks = unequal is not None and unequal.any() and np.array_equal(rare[:-1], unequal[:-1])
    return bool(values.dtype == bool or is_at_breaks)


def _is_next_action(values: Any, actions: np.ndarray | None, unequal: np.ndarray | None) -> bool:
    """As in SARSA's (s, a, r, s', a')."""
    if actions is None or unequal is None or values.shape != actions.shape or values.dtype == bool:
        return False
    goes_on = ~unequal[:-1]
    return bool(values[:-1][goes_on].any()) and np.array_equal(values[:-1][goes_on], actions[1:][goes_on])


def _stacked(column: Any, name: str) -> Any:
    """One array, unless it would be large; without the axis of a batch of one, which networks want."""
    if not isinstance(column, list | tuple) or not column:
        return column
    shape = shape_of(column[0]) if not isinstance(column[0], dict) else ()
    is_batch = shape[:1] == (1,) and len(shape) in (2, 4) and name in ("states", "next_states", "actions")
    if size_of(column) <= ALWAYS_ALLOWED and (array := as_numeric(column)) is not None:
        return array[:, 0] if is_batch else array
    return [cell[0] if shape_of(cell) == shape else cell for cell in column] if is_batch else column
