"""Which values of a log are cut with its rows, and which describe all of its episodes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rlkit_converters.reading.columns import (
    is_setting,
    leaves,
    loaded,
    size_of,
)
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import ALIASES, MARKERS, actions_key
from rlkit_data.episode import END_FLAGS, STANDARD_FIELDS
from rlkit_data.episode.arrays import step_count
from rlkit_data.errors import FormatError
from rlkit_data.system.wording import some

_LARGEST_METADATA_BYTES = 4096  # It is repeated in every episode.


def parted(log: Log, episodes: int) -> tuple[Log, dict[Any, Any]]:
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
