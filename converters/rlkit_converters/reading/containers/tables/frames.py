"""From polars columns to NumPy arrays in their own dtype, or to lists where they are not regular."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rlkit_converters.reading.containers.images import decode_frames
from rlkit_converters.reading.containers.tables.cells import Block, Cells
from rlkit_converters.reading.containers.tables.steps import read_steps
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import find_keys
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import NO_STEPS, Items
from rlkit_data.converter import ReadOptions
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten

_IMAGE = pl.Struct({"bytes": pl.Binary, "path": pl.String})  # The Image feature of `datasets`.
_IMAGE_ROWS = 256


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0][:200]
        raise FormatError(f"its table is damaged or cut off ({cause}). Copy or save it again.") from None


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
            for frame in whole.iter_slices(_IMAGE_ROWS) if _IMAGE in whole.dtypes else [whole]:
                yield as_block(frame, np.arange(start, start + frame.height), budget)
                start += frame.height

    def as_log(number: int, row: pl.DataFrame) -> Log:
        return Log({c.name: _only_cell(c) for c in row}, options, budget, name=str(number), is_episode=True)

    if _has_episodes(first, options.renames):
        rows = (row for frame in frames() for row in frame.iter_slices(1))
        yield from read_logs(path, starmap(as_log, enumerate(rows)))
    else:
        yield from read_steps(path, first.columns, blocks, options, budget, from_text=False)


def as_block(frame: pl.DataFrame, places: np.ndarray, budget: Budget) -> Block:
    def cells(column: pl.Series) -> Any:
        column = _stored(column)
        if isinstance(column.dtype, pl.Struct) and column.dtype != _IMAGE:
            return {part.name: cells(part) for part in column.struct.unnest()}
        given = column.drop_nulls()
        is_image = column.dtype == _IMAGE and len(given)
        values = decode_frames(column.name, given.struct["bytes"].to_list(), budget) if is_image else None
        return Cells(as_steps(given) if values is None else values, column.is_not_null().to_numpy())

    with explained():
        return Block(flatten({column.name: cells(column) for column in frame}), places)


def as_steps(column: pl.Series) -> Any:
    """An array, a dict for a struct, or else a list."""
    column = _stored(column)
    if isinstance(column.dtype, pl.Struct):
        return {part.name: as_steps(part) for part in column.struct.unnest()}
    cells, shape = column, [len(column)]
    while isinstance(cells.dtype, pl.List | pl.Array) and len(cells) and not cells.null_count():
        if isinstance(cells.dtype, pl.List):
            sizes = cells.list.len()
            if sizes.min() != sizes.max():
                break
        shape.append(cells.dtype.size if isinstance(cells.dtype, pl.Array) else sizes[0])
        if not shape[-1]:
            break
        cells = _stored(cells.explode())
    numeric = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    return cells.to_numpy().reshape(shape) if numeric and not cells.null_count() else column.to_list()


def _stored(column: pl.Series) -> pl.Series:
    """In a type that NumPy or a dataset has."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype in (pl.Decimal, pl.Int128):
        return column.cast(pl.Float64)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column.cast(pl.String) if column.dtype == pl.Time else column


def _only_cell(column: pl.Series) -> Any:
    column = _stored(column)
    if isinstance(column.dtype, pl.Struct):
        return {part.name: _only_cell(part) for part in column.struct.unnest()}
    with explained():
        return as_steps(cell) if isinstance(cell := column[0], pl.Series) else cell


def _has_episodes(frame: pl.DataFrame, renames: Mapping[str, str]) -> bool:
    keys = find_keys(dict.fromkeys(frame.columns, True), renames)

    def lengths(names: Sequence[str]) -> Iterator[pl.Series]:
        for key in filter(None, map(keys.get, names)):
            if isinstance((column := _stored(frame[key])).dtype, pl.List | pl.Array):
                yield (column.list if column.dtype == pl.List else column.arr).len()

    if any((counts > 1).any() for counts in lengths(["rewards", *END_FLAGS])):
        return True
    # Demonstrations without rewards show in having one observation more than actions, and an info for each.
    states, actions, infos = (next(lengths(n), None) for n in (["states"], ACTION_FIELDS, ["infos"]))
    if states is None or actions is None or infos is None:
        return False
    return bool(((states == actions + 1) & (infos == actions)).all())
