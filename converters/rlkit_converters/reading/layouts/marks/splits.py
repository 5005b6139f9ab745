"""Flat rows with their ends listed beside them, as lengths or positions; or shown by a step counter."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import loaded, shape_of
from rlkit_converters.reading.cutting.ends import before, marked, marks_of
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import as_numeric, step_count
from rlkit_data.errors import FormatError

NAME, QUESTION = "splits", None


def read(log: Log) -> list[Log] | None:
    if "episode" in log.keys:
        return None
    found = _by_indices(log) or _by_lengths(log) or _by_counter(log)
    return [found] if found else None


def _by_indices(log: Log) -> Log | None:
    """imitation lists where the actions are split, and has one `terminal` for each episode."""
    splits = _listed(log, "indices")
    if splits is None or (log.is_episode and step_count(log.states) != log.length + len(splits) + 1):
        return None
    stops = np.append(splits, log.length).astype(np.int64)
    if (np.diff(stops, prepend=0) < 1).any():
        raise FormatError(
            f"'indices' does not rise from 1 to below the {log.length:,} actions. Save it again."
        )
    dones, terminations = _flags_before(stops, log.length), np.zeros(log.length, bool)
    if "terminal" in log.values:
        terminal = as_numeric(loaded(log.values["terminal"]))
        if terminal is None or terminal.shape != stops.shape:
            raise FormatError(f"'terminal' does not have one flag for each of {len(stops):,} episodes.")
        terminations[stops - 1] = terminal
    log.note("found the episodes by 'indices'")
    log = log.without("indices").assigned(dones=dones, terminations=terminations)
    return replace(log, marks={"'indices' lists the row": dones}, is_episode=False)


def _by_lengths(log: Log) -> Log | None:
    for key, as_stops in ((log.keys.get("lengths"), np.cumsum), ("episode_ends", np.asarray)):
        if (listed := _listed(log, key)) is None or len(listed) < 2:
            continue
        stops = as_stops(listed).astype(np.int64)
        if stops[-1] == log.length and (np.diff(stops, prepend=0) > 0).all():
            log.note(f"found the episodes by '{key}'")
            marks = {**marks_of(log), f"'{key}' says so": _flags_before(stops, log.length)}
            return replace(log.without(key), marks=marks, is_episode=False)
    return None


def _by_counter(log: Log) -> Log | None:
    """Outside a table the column may count anything, so it must rise by one and fall back to its start."""
    if (steps := log.scalars("step")) is None or steps.dtype.kind == "b":
        return None
    strides = np.diff(steps.astype(float), prepend=-np.inf)
    starts = strides < 0 if log.is_table else strides <= 0
    is_counter = np.isin(steps[starts], (0, 1)).all() and (strides[1:][~starts[1:]] == 1).all()
    if not (strides < 0).any() or not (log.is_table or (is_counter and not marked(log).any())):
        return None
    marks = {**marks_of(log), f"'{log.source('step')}' starts again": before(starts)}
    return replace(log, marks=marks, is_episode=False)


def _listed(log: Log, key: Any) -> np.ndarray | None:
    """Numbers that are not one for each row."""
    shape = shape_of(value := log.values.get(key))
    return as_numeric(loaded(value)) if len(shape) == 1 and shape[0] != log.length else None


def _flags_before(stops: np.ndarray, length: int) -> np.ndarray:
    flags = np.zeros(length, bool)
    flags[stops - 1] = True
    return flags
