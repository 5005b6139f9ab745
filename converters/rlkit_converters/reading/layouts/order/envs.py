"""Arrays of [time, environment, ...]: each column is a stream of episodes from one parallel environment."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import View, blocks, each, joined, row_bytes, shape_of, size_of
from rlkit_converters.reading.layouts.order.axes import ENVS, axes_of
from rlkit_converters.reading.limits import ALWAYS_ALLOWED
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import step_count

NAME, QUESTION = ENVS, "axes"


def read(log: Log) -> Iterator[Log] | None:
    return _streams(log) if axes_of(log) == NAME else None


def _streams(log: Log) -> Iterator[Log]:
    """As many environments as fit in memory are read in one pass. One that does not fit stays unread."""
    count = shape_of(log.actions)[1]
    columns = {
        key: value
        for key, value in log.values.items()
        if step_count(value) in (log.length, log.length + 1) and shape_of(value)[1:2] == (count,)
    }
    size = size_of(columns) // count
    for group in blocks(count, size, ALWAYS_ALLOWED):
        read = each(partial(_lanes, group), columns) if size <= ALWAYS_ALLOWED else None
        for env in range(group.start, group.stop):
            lane = partial(_unread_lane, env) if read is None else partial(_lane, env - group.start)
            values = {**log.values, **each(lane, read or columns)}
            part = log.part(env, values, is_episode=False)
            yield replace(part, metadata={**log.metadata, "env": env}) if count > 1 else part


def _lanes(group: slice, column: Any) -> Any:
    if isinstance(column, list | tuple):
        return [_lane_of_row(group, row) for row in column]
    parts = (np.asarray(column[rows])[:, group] for rows in blocks(column.shape[0], row_bytes(column)))
    return column[:, group] if isinstance(column, np.ndarray) else joined([part.copy() for part in parts])


def _lane(env: int, column: Any) -> Any:
    return [_lane_of_row(env, row) for row in column] if isinstance(column, list | tuple) else column[:, env]


def _lane_of_row(envs: int | slice, row: Any) -> Any:
    return each(lambda cells: cells[envs], row) if isinstance(row, Mapping) else row[envs]


def _unread_lane(env: int, column: Any) -> Any:
    if isinstance(column, list | tuple | np.ndarray):
        return _lane(env, column)
    length, count, *shape = column.shape
    return View((length, *shape), column.nbytes // count, lambda start, stop: column[start:stop][:, env])
