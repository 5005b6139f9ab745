"""The one cutter: from a log whose rows run along time to its episodes, read one at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import (
    is_setting,
    is_unread,
    leaves,
    loaded,
    picked,
    row_bytes,
    rows_of,
    size_of,
)
from rlkit_converters.reading.cutting.ends import LAST_ROW, find_ends, marked, marks_of, numbered
from rlkit_converters.reading.cutting.grouping import gathered
from rlkit_converters.reading.evidence import log_breaks, resets_after
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import ALIASES, MARKERS, actions_key
from rlkit_converters.reading.records import NO_STEPS
from rlkit_data.episode import END_FLAGS, STANDARD_FIELDS
from rlkit_data.episode.arrays import step_count
from rlkit_data.errors import FormatError
from rlkit_data.system.wording import some

_LARGEST_METADATA_BYTES = 4096  # It is repeated in every episode.


class Piece:
    """The rows of one episode, and why they end. They are read only by `load`, which may refuse them."""

    def __init__(self, log: Log, name: object, reason: str, rows: Mapping[Any, slice] | None = None) -> None:
        self.name, self.reason, self._log, self._rows = name, reason, log, rows

    def load(self) -> Log | None:
        """None if the rows hold no step."""
        log, values = self._log, dict(self._log.values)
        if self._rows is not None:
            values |= {key: rows_of(values[key], rows) for key, rows in self._rows.items()}
            log = replace(log, values=values, is_episode=False)
        aligned = log.align(log) if log.align else log
        if aligned is None:
            log.note("left out a state that stands alone, with no step from it")
        return aligned and _without_stand_in(aligned)


def cut(log: Log) -> Iterator[Piece]:
    """Episodes are told apart by their ids; and within those by marks, breaks and the time limit."""
    if log.is_episode and not log.length:
        yield Piece(log, log.name, LAST_ROW)  # Making the episode says what is wrong with it.
    elif not log.length:
        raise FormatError(NO_STEPS)
    elif ids := numbered(log):
        yield from _by_ids(log, *ids)
    else:
        yield from _by_ends(log)


def _by_ids(log: Log, numbers: np.ndarray, ids: list[Any]) -> Iterator[Piece]:
    source = log.source("episode")
    changes, unequal = np.flatnonzero(np.diff(numbers)), None
    if len(changes) >= len(ids) and not log.is_table:
        unequal = log_breaks(log)
    if unequal is not None and 2 * unequal[changes].sum() < len(changes):
        raise FormatError(
            f"the episodes in '{source}' are interleaved, but the next states run on from row to row. "
            f"If it does not name the episode, drop it with --map {source}=."
        )
    if step_count(log.states) != log.length:
        if len(changes) >= len(ids):
            raise FormatError(f"the episodes in '{source}' are interleaved. Sort the arrays by it.")
        by_id = replace(log, marks={f"'{source}' changes": np.diff(numbers, append=-1) != 0})
        yield from _by_ends(by_id, ids)
        return
    log, columns = _parted(log, len(ids))
    size = sum(map(row_bytes, columns.values()))
    log.budget.check_piece("its longest episode", int(np.bincount(numbers).max()) * size)
    for name, values in gathered(columns, numbers, ids):
        part = replace(log, values=values, metadata={**log.metadata, "episode": name}, is_episode=True)
        part = _in_order(replace(part, marks=None))
        is_reset = len(early := np.flatnonzero(marked(part)[:-1])) and resets_after(part, early)
        for piece in _by_ends(replace(part, marks=marks_of(part) if is_reset else {})):
            piece.name = name
            if piece.reason == LAST_ROW:
                piece.reason = f"'{source}' changes"
            yield piece


def _in_order(log: Log) -> Log:
    """Sorted by the step counter, if there is one."""
    steps = log.scalars("step") if log.is_table else None
    if steps is None or not (steps[1:] < steps[:-1]).any():
        return log
    return replace(log, values=picked(log.values, np.argsort(steps, kind="stable")))


def _by_ends(log: Log, ids: list[Any] | None = None) -> Iterator[Piece]:
    """The states may have a row more for each episode, or for the last, which is its final state."""
    ends, reasons = find_ends(log)
    why = {row: reason for reason, rows in reasons.items() for row in rows.tolist()}
    if log.is_episode and len(ends) == 1:
        if not all(map(_is_in_memory, log.values.values())):
            log.budget.check_piece("an episode", size_of(log.values))
            log = replace(log, values=loaded(log.values))
        yield Piece(log, log.name, why[log.length - 1])
        return
    length = log.length
    log, columns = _parted(log, len(ends))
    spare = {key: (step_count(column) or 0) - length for key, column in columns.items()}
    size = sum(map(row_bytes, columns.values()))
    longest = int(np.diff(ends, prepend=-1).max())
    log.budget.check_piece(f"an episode of {longest:,} steps", size * longest)
    for number, (start, stop) in enumerate(pairwise([0, *(ends + 1).tolist()])):
        plain = slice(start, stop)
        by_spare = {0: plain, 1: slice(start, stop + (stop == length))}
        by_spare[len(ends)] = slice(start + number, stop + number + 1)
        part = replace(log, metadata={**log.metadata, "episode": ids[number]}) if ids else log
        name = f"{log.name}.{number}".lstrip(".")
        yield Piece(part, name, why[stop - 1], {key: by_spare[count] for key, count in spare.items()})


def _parted(log: Log, episodes: int) -> tuple[Log, dict[Any, Any]]:
    """The log without its markers and with its constants as metadata; and its columns."""
    keys, length = log.keys, log.length
    counts = {length}
    states = step_count(log.states)
    if states == length + episodes or (states == length + 1 and "next_states" not in keys):
        counts.add(states)
    markers = [keys[name] for name in MARKERS if log.column(name) is not None]
    standard = {keys[name] for name in (*STANDARD_FIELDS, *ALIASES) if name in keys and name != "final_state"}
    own = [keys[name] for name in (*END_FLAGS, "final_state") if name in keys and episodes == 1]
    columns, whole, constants = {}, {}, {}
    large: list[str] = []
    unused: list[str] = []
    for key, value in log.values.items():
        if key in markers:
            log.note(f"found the episodes by '{log.sources.get(key, key)}'")
            continue
        steps, rest = (None, value) if key == "metadata" else _with_rows(value, counts)
        if steps is not None:
            if step_count(steps) is None:
                raise _misfit(log, key, steps)
            columns[key] = steps
            if rest is None:
                continue
        if key in own and (step_count(rest) is None or key == keys.get("final_state")):
            log.budget.check_piece(f"'{key}'", size_of(rest))
            whole[key] = loaded(rest)  # It describes the one episode.
        elif key in standard and not (step_count(rest) is None and (episodes == 1 or log.is_episode)):
            raise _misfit(log, key, rest)
        elif log.is_object and not is_setting(key, rest):
            unused.append(repr(key))
        elif (small := _small(rest, str(key), large)) is not None or rest is None:
            constants[key] = small
    if unused:
        log.note(f"left out the attributes {some(unused, 5)}, which have no row for each step")
    if large:
        log.note(f"left out {some(large, 5)}: not one row a step, and too large for metadata")
    return replace(log, values=columns | whole, metadata={**log.metadata, **constants}), columns


def _with_rows(value: Any, counts: set[int]) -> tuple[Any, Any]:
    """A value parted into what has one of these numbers of rows, and the rest. Either may be None."""
    if not (isinstance(value, Mapping) and value and all(isinstance(key, str) for key in value)):
        return (value, None) if step_count(value) in counts else (None, value)
    step_count(value)  # Refuses runaway nesting before we recurse into it.
    parts = {key: _with_rows(member, counts) for key, member in value.items()}
    steps, rest = ({key: part[n] for key, part in parts.items() if part[n] is not None} for n in (0, 1))
    return steps or None, rest or None


def _misfit(log: Log, key: Any, value: Any) -> FormatError:
    count = next((n for leaf in leaves(value) if (n := step_count(leaf)) != log.length), None)
    return FormatError(
        f"'{key}' has {count} rows, but '{actions_key(log.keys)}' has {log.length}. Save it again."
    )


def _small(value: Any, path: str, large: list[str]) -> Any:
    """What of a constant is fit for metadata, read. The paths of the rest are added to `large`."""
    if isinstance(value, Mapping) and value:
        members = {key: _small(member, f"{path}/{key}", large) for key, member in value.items()}
        return {key: member for key, member in members.items() if member is not None} or None
    if size_of(value) <= _LARGEST_METADATA_BYTES:
        return loaded(value)
    large.append(path)
    return None


def _is_in_memory(value: Any) -> bool:
    step_count(value)  # Refuses runaway nesting before we recurse into it.
    return not any(map(is_unread, leaves(value)))


def _without_stand_in(log: Log) -> Log:
    """Where `has_next` is false, the next state only stands in for one that was not logged."""
    has_next = log.values.get("has_next")
    if not isinstance(has_next, np.ndarray) or "next_states" not in log.keys or log.is_episode:
        return log
    return log.without("has_next", *([] if has_next[-1].all() else [log.keys["next_states"]]))
