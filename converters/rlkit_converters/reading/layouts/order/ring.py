"""A ring buffer. If it is full, time starts at the write position; if not, the rows from there are unused."""

from dataclasses import replace

from rlkit_converters.reading.evidence import blank_rows, is_blank, log_breaks
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import step_count

NAME, QUESTION = "ring", None

_POSITIONS = (
    *("pos", "position", "ptr", "pointer", "_ptr", "_pos", "idx", "index", "_index", "next_idx", "_next_idx"),
    *("cursor", "write", "top", "_top", "mem_cntr", "counter", "memory_counter"),
)
_SIZES = ("size", "_size", "crt_size", "current_size", "real_size", "n_entries", "count")


def read(log: Log) -> list[Log] | None:
    position, size, is_full = (
        log.constant(*_POSITIONS),
        log.constant(*_SIZES),
        log.constant("full", "is_full"),
    )
    position, size = (n if type(n) is int and n >= 0 else None for n in (position, size))
    if position is None and size is None:
        return None
    length = log.length
    for used in (size, position):
        is_claimed = position == size or (used == position and is_full is not None and not is_full)
        if used and used < length and not is_full and (is_claimed or _is_unused(log, used)):
            log.note(f"left out the unused rows of a buffer of {length:,}")
            return [in_order(log, 0, used, 0)]
    is_count = position is not None and position > length  # Of all rows ever written.
    if not length or not position or (is_count and not log.is_object) or not (position := position % length):
        return None
    # A value of that name may as well be a setting, such as where the agent starts.
    if not (is_full or size == length):
        unequal = log_breaks(log)
        if not (log.is_object if unequal is None else unequal[position - 1]):
            return None
    log.note("put the rows of a full ring buffer in the order of time, from its write position")
    return [in_order(log, 0, length, position)]


def in_order(log: Log, start: int, size: int, position: int) -> Log:
    """The `size` rows from `start`, of which the one at `position` is the oldest."""
    oldest = start + position % size
    spans = [(oldest, start + size), (start, oldest)]
    return replace(log.spans(*(span for span in spans if span[0] < span[1])), is_episode=False)


def _is_unused(log: Log, start: int) -> bool:
    """With a state more than actions, the one at `start` is a final state."""
    if not is_blank(log.actions, start):
        return False
    tail, spare = log.spans((start, log.length)), (step_count(log.states) or 0) - log.length
    return bool(blank_rows(tail.actions).all() and blank_rows(tail.states)[spare:].all())
