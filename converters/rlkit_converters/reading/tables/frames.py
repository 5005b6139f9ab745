"""A table of polars frames, with a step or an episode in each row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

from rlkit_converters.reading.containers.tables.cells import Block
from rlkit_converters.reading.containers.tables.frames import IMAGE, as_block, only_cell, stored
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import find_keys
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import NO_STEPS, Items
from rlkit_converters.reading.tables.steps import read_steps
from rlkit_data.converter import ReadOptions
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS
from rlkit_data.errors import FormatError

_IMAGE_ROWS = 256


def read_table(
    path: Path, frames: Callable[[], Iterator[pl.DataFrame]], options: ReadOptions, budget: Budget
) -> Items:
    """A table with a step in each row, or an episode. `frames` reads it from the start."""
    first = next((frame for frame in frames() if frame.height), None)
    if first is None:
        raise FormatError(NO_STEPS)

    def blocks() -> Iterator[Block]:
        start = 0
        for whole in frames():
            for frame in whole.iter_slices(_IMAGE_ROWS) if IMAGE in whole.dtypes else [whole]:
                yield as_block(frame, np.arange(start, start + frame.height), budget)
                start += frame.height

    def as_log(number: int, row: pl.DataFrame) -> Log:
        return Log({c.name: only_cell(c) for c in row}, options, budget, name=str(number), is_episode=True)

    if _has_episodes(first, options.renames):
        rows = (row for frame in frames() for row in frame.iter_slices(1))
        yield from read_logs(path, starmap(as_log, enumerate(rows)))
    else:
        yield from read_steps(path, first.columns, blocks, options, budget, from_text=False)


def _has_episodes(frame: pl.DataFrame, renames: Mapping[str, str]) -> bool:
    keys = find_keys(dict.fromkeys(frame.columns, True), renames)

    def lengths(names: Sequence[str]) -> Iterator[pl.Series]:
        for key in filter(None, map(keys.get, names)):
            if isinstance((column := stored(frame[key])).dtype, pl.List | pl.Array):
                yield (column.list if column.dtype == pl.List else column.arr).len()

    if any((counts > 1).any() for counts in lengths(["rewards", *END_FLAGS])):
        return True
    # Demonstrations without rewards show in having one observation more than actions, and an info for each.
    states, actions, infos = (next(lengths(n), None) for n in (["states"], ACTION_FIELDS, ["infos"]))
    if states is None or actions is None or infos is None:
        return False
    return bool(((states == actions + 1) & (infos == actions)).all())
