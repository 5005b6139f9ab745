"""Cutting arrays that hold many episodes end to end, reading one episode at a time."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.names import ALIASES, key_for, required_keys
from rlkit_converters.reading.records import Items, read_each, read_episode
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import END_FLAGS, STANDARD_FIELDS, Episode
from rlkit_data.episode.arrays import as_flags, as_numeric, step_count
from rlkit_data.errors import FormatError
from rlkit_data.system.wording import some
from rlkit_schemas import ActionSpace
from rlkit_schemas.fields import flatten, nest, root

MARKERS = {
    "episode": (
        *(
            "episode_id",
            "episode_ids",
            "episode_index",
            "episode_idx",
            "episode_number",
            "ep",
            "ep_id",
            "eps_id",
        ),
        *("trajectory", "trajectory_id", "traj", "traj_id"),
    ),
    "episode_starts": ("episode_start", "is_first"),
}
"""Keys that only say where episodes are. They can be named with --map too."""

_LARGEST_METADATA_BYTES = 4096  # It is repeated in every episode.
_BLOCK_BYTES = 16 << 20


class Unread(Protocol):
    """An array in a file. `array[a:b]` reads rows, and `array[()]` all of it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def nbytes(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> Any: ...


def read_flat(
    path: Path,
    arrays: Mapping[str, Any],
    options: ReadOptions,
    budget: Budget,
    space: ActionSpace | None = None,
) -> Items:
    """`arrays` holds `Unread`s and dicts of them.

    The states may have a row more for each episode, which is its final state.
    """
    renames = options.renames
    states_key, actions_key = required_keys(arrays, renames)
    rows = step_count(arrays[actions_key]) or 0
    budget.check_piece(f"'{actions_key}' with {rows:,} rows", 8 * rows)
    markers = {name: key_for(name, arrays, renames, aliases) for name, aliases in MARKERS.items()}
    ends, notes = _ends(arrays, markers, rows, options)
    edges = [0, *(np.flatnonzero(ends) + 1).tolist()]
    with_finals = rows + len(edges) - 1 if step_count(arrays[states_key]) != rows else None
    standard = {
        key_for(name, arrays, renames) for name in (*STANDARD_FIELDS, *ALIASES) if name != "final_state"
    }
    steps: dict[str, Unread] = {}
    constants, large = {}, []
    for name, array in flatten({k: v for k, v in arrays.items() if k not in markers.values()}).items():
        count = step_count(array)
        if count is not None and count in (rows, with_finals) and root(name) != "metadata":
            steps[name] = array
        elif root(name) in standard and not (count is None and len(edges) == 2):
            raise FormatError(f"'{name}' has {count} rows, but '{actions_key}' has {rows}. Save it again.")
        elif array.nbytes <= _LARGEST_METADATA_BYTES or root(name) == key_for("final_state", arrays, renames):
            budget.check_piece(f"'{name}'", array.nbytes)
            constants[name] = array[()]
        else:
            large.append(name)
    if large:
        notes.append(f"left out {some(large, 5)}: not one row a step, and too large for metadata")
    notes += [f"found the episodes by '{key}'" for key in markers.values() if key]

    def read(part: tuple[int, tuple[int, int]]) -> Iterator[Episode | Note]:
        number, (start, stop) = part
        size = sum(array.nbytes // array.shape[0] for array in steps.values()) * (stop - start)
        budget.check_piece(f"an episode of {stop - start:,} steps", size)
        plain, longer = slice(start, stop), slice(start + number, stop + number + 1)
        record = nest({name: a[plain if a.shape[0] == rows else longer] for name, a in steps.items()})
        metadata = nest(constants)
        if len(edges) == 2:  # They describe this episode, and may be its end flag or its final state.
            own = {key_for(name, metadata, renames) for name in (*END_FLAGS, "final_state")} - {None}
            record |= {key: metadata.pop(key) for key in own}
        if markers["episode"]:
            metadata["episode"] = np.asarray(arrays[markers["episode"]][start : start + 1]).item()
        return read_episode(_without_stand_in(record, renames), renames, metadata, space)

    yield from read_each(path, ((part[0], part) for part in enumerate(pairwise(edges))), read)
    yield from map(Note, notes)


def _ends(
    arrays: Mapping[str, Any], markers: Mapping[str, Any], rows: int, options: ReadOptions
) -> tuple[np.ndarray, list[str]]:
    """[rows] bool, true on the last step of each episode; and notes."""

    def column(key: str) -> np.ndarray:
        if math.prod(getattr(arrays[key], "shape", ())) != rows or step_count(arrays[key]) != rows:
            raise FormatError(
                f"'{key}' does not have one value for each of the {rows:,} actions. Save it again."
            )
        return np.asarray(arrays[key][()]).reshape(rows)

    def flags(key: str) -> np.ndarray:
        if (values := as_numeric(column(key))) is None:
            raise FormatError(f"'{key}' does not hold numbers. Use only true and false.")
        return as_flags(key, values)

    ends = np.zeros(rows, bool)
    notes: list[str] = []
    ends[-1:] = True
    if key := markers["episode"]:
        numbers = column(key)
        ends[:-1] = numbers[1:] != numbers[:-1]
        if len(np.unique(numbers)) == ends.sum():
            return ends, notes
        raise FormatError(f"the episodes in '{key}' are interleaved. Sort the arrays by it, or save a table.")
    if key := markers["episode_starts"]:
        ends[:-1] = flags(key)[1:]
    keys = {name: key_for(name, arrays, options.renames) for name in END_FLAGS}
    for key in keys.values():
        if key and step_count(arrays[key]) is not None:
            ends |= flags(key)
    has_finals = step_count(arrays[key_for("states", arrays, options.renames)]) != rows
    if keys["truncations"] or keys["dones"] or markers["episode_starts"] or has_finals:
        return ends, notes
    jumps = _jumps(arrays, rows, options.renames) & ~ends
    if 0 < 2 * jumps.sum() < (~ends).sum():  # Else the rows are not in order, or the next states differ.
        ends |= jumps
        notes.append("found no time-outs, and cut episodes where the next state is not the following row")
    return cut_at_limit(ends, options.time_limit), notes


def cut_at_limit(ends: np.ndarray, time_limit: int | None) -> np.ndarray:
    """Where time-outs were not logged, a run longer than the limit is several episodes."""
    if time_limit is not None:
        edges = np.append(0, np.flatnonzero(ends) + 1)
        for run in np.flatnonzero(np.diff(edges) > time_limit):
            ends[edges[run] + time_limit - 1 : edges[run + 1] : time_limit] = True
    return ends


def _jumps(arrays: Mapping[str, Any], rows: int, renames: Mapping[str, str]) -> np.ndarray:
    """[rows] bool: where the next state is not the state in the following row."""
    jumps = np.zeros(rows, bool)
    states, following = (
        flatten({"": arrays[key]}) if (key := key_for(name, arrays, renames)) else {}
        for name in ("states", "next_states")
    )
    for path in states.keys() & following.keys():
        now, then = states[path], following[path]
        size = _BLOCK_BYTES * rows // max(now.nbytes, then.nbytes, 1)
        if now.shape != then.shape or now.shape[:1] != (rows,) or not size:
            continue
        for start in range(0, rows - 1, size):
            stop = min(start + size, rows - 1)
            a, b = np.asarray(now[start + 1 : stop + 1]), np.asarray(then[start:stop])
            jumps[start:stop] |= ((a != b) & ((a == a) | (b == b))).reshape(stop - start, -1).any(axis=1)
    return jumps


def _without_stand_in(record: dict[str, Any], renames: Mapping[str, str]) -> dict[str, Any]:
    """Where `has_next` is false, the next state only repeats the state."""
    key = key_for("next_states", record, renames)
    if key and isinstance(record.get("has_next"), np.ndarray) and not record.pop("has_next")[-1].all():
        del record[key]
    return record
