"""Tianshou's buffers: the columns are in `_meta`, and a vector buffer lays its rings end to end."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import loaded
from rlkit_converters.reading.layouts.order.ring import in_order
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import as_numeric
from rlkit_data.errors import FormatError

NAME, QUESTION = "tianshou", None

_TIME_OUT = "TimeLimit.truncated"


def read(log: Log) -> Iterator[Log] | None:
    meta = log.values.get("_meta")
    if not isinstance(meta, Mapping):
        return None
    columns = {key: value for key, value in meta.items() if not (isinstance(value, Mapping) and not value)}
    rows = replace(log, values=columns, attributes={}, is_episode=False)
    if "obs_next" in columns and "obs_next" not in log.options.renames:
        rows = rows.renamed({"obs_next": "next_states"})
    if (
        "truncations" not in rows.keys
        and isinstance(info := columns.get("info"), Mapping)
        and _TIME_OUT in info
    ):
        rows = replace(
            rows.assigned(truncations=info[_TIME_OUT]), sources={**rows.sources, "truncations": _TIME_OUT}
        )
    return (
        rows.part(number, in_order(rows, start, size, position).values)
        for number, (start, size, position) in enumerate(_rings(log, rows.length))
        if size
    )


def _rings(log: Log, length: int) -> list[tuple[int, int, int]]:
    """The first row of each, how many of its rows are used, and which of these is written next."""
    offsets, sizes, newest = (_numbers(log.values.get(key)) for key in ("_offset", "_lengths", "last_index"))
    if offsets and len(offsets) == len(sizes) == len(newest):
        rings = [
            (start, size, last + 1 - start) for start, size, last in zip(offsets, sizes, newest, strict=True)
        ]
    else:
        size = log.constant("_size")
        rings = [
            (0, length if size is None else int(size), int(log.constant("_insertion_idx", "_index") or 0))
        ]
    if not any(size for _, size, _ in rings) or any(not 0 <= a <= a + size <= length for a, size, _ in rings):
        raise FormatError(f"its buffer is empty, or claims other rows than its {length:,}. Save it again.")
    return rings


def _numbers(value: Any) -> list[int]:
    array = as_numeric(loaded(value))
    return [] if array is None else np.ravel(array).astype(int).tolist()
