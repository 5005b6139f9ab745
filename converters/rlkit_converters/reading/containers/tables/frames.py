"""From polars columns to NumPy arrays in their own dtype, or to lists where they are not regular."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from rlkit_converters.reading.containers.images import decode_frames
from rlkit_converters.reading.containers.tables.cells import Block, Cells
from rlkit_converters.reading.limits import Budget
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten

IMAGE = pl.Struct({"bytes": pl.Binary, "path": pl.String})  # The Image feature of `datasets`.


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0][:200]
        raise FormatError(f"its table is damaged or cut off ({cause}). Copy or save it again.") from None


def as_block(frame: pl.DataFrame, places: np.ndarray, budget: Budget) -> Block:
    def cells(column: pl.Series) -> Any:
        column = stored(column)
        if isinstance(column.dtype, pl.Struct) and column.dtype != IMAGE:
            return {part.name: cells(part) for part in column.struct.unnest()}
        given = column.drop_nulls()
        is_image = column.dtype == IMAGE and len(given)
        values = decode_frames(column.name, given.struct["bytes"].to_list(), budget) if is_image else None
        return Cells(as_steps(given) if values is None else values, column.is_not_null().to_numpy())

    with explained():
        return Block(flatten({column.name: cells(column) for column in frame}), places)


def as_steps(column: pl.Series) -> Any:
    """An array, a dict for a struct, or else a list."""
    column = stored(column)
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
        cells = stored(cells.explode())
    numeric = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    return cells.to_numpy().reshape(shape) if numeric and not cells.null_count() else column.to_list()


def stored(column: pl.Series) -> pl.Series:
    """In a type that NumPy or a dataset has."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype in (pl.Decimal, pl.Int128):
        return column.cast(pl.Float64)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column.cast(pl.String) if column.dtype == pl.Time else column


def only_cell(column: pl.Series) -> Any:
    column = stored(column)
    if isinstance(column.dtype, pl.Struct):
        return {part.name: only_cell(part) for part in column.struct.unnest()}
    with explained():
        return as_steps(cell) if isinstance(cell := column[0], pl.Series) else cell
