"""Rows as people give them: a delimited file or feed, a data frame, a mapping of columns or an array."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rlkit_data.errors import FormatError

if TYPE_CHECKING:
    from rlkit_data.delimited import Rows, Table

Cells = dict[str, np.ndarray]
"""Columns by name: float64 with NaN for a missing cell, or objects that are text or None."""


@dataclass(frozen=True)
class Source:
    """
    Attributes:
        label: for messages.
        named: false if the columns have only their places.
        num_rows: None of a feed. Its notes, problems and warnings grow as it is read.
        problems: for each column that has numbers and text, where the first text is.
        read: the named columns, a part at a time.
        warnings: on what was guessed in reading a file.
    """

    label: str
    names: list[str]
    named: bool
    num_rows: int | None
    notes: list[str]
    problems: dict[str, str]
    read: Callable[[Sequence[str]], Iterator[Cells]]
    warnings: Sequence[str] = ()


def open_source(rows: Any, encoding: str | None = None, decimal: str | None = None, width: int = 1) -> Source:
    """An open binary file is a feed, of at least `width` columns."""
    if isinstance(rows, io.BufferedIOBase):
        return _open_feed(rows, encoding, decimal, width)
    if isinstance(rows, io.IOBase):
        raise FormatError("The rows are a file that is open as text, or unbuffered. Open it with mode 'rb'.")
    if isinstance(rows, str | os.PathLike):
        return _open_file(rows, encoding, decimal)
    named = isinstance(rows, Mapping) or hasattr(rows, "columns")
    if named:
        cells = {str(name): _column(rows[name]) for name in getattr(rows, "columns", rows)}
    else:
        array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
        if array.ndim not in (1, 2):
            raise FormatError(f"The rows have shape {list(array.shape)}. Give [rows, variables].")
        columns = array.T if array.ndim == 2 else array[None]
        cells = {f"column_{place}": _column(column) for place, column in enumerate(columns, start=1)}
    lengths = {len(column) for column in cells.values()}
    if len(lengths) != 1:
        raise FormatError("The rows need at least one column, and all of the same length.")
    count = lengths.pop()
    problems = {name: found for name, column in cells.items() if (found := _stray_text(name, column))}

    def read(names: Sequence[str]) -> Iterator[Cells]:
        yield _finite({name: cells[name] for name in names}, "Row", range(count))

    return Source("The table", list(cells), named, count, [], problems, read)


def _open_file(path: str | os.PathLike[str], encoding: str | None, decimal: str | None) -> Source:
    from rlkit_data.delimited import open_table  # Rows in memory need not wait for polars.

    table, label = open_table(path, encoding=encoding, decimal=decimal), os.fspath(path)

    def read(names: Sequence[str]) -> Iterator[Cells]:
        return (_cells(part, names, label) for part in table.batches(list(names)))

    notes, problems, warnings = _remarks(table, label)
    return Source(label, list(table.names), table.has_header, table.num_rows, notes, problems, read, warnings)


def _open_feed(file: io.BufferedIOBase, encoding: str | None, decimal: str | None, width: int) -> Source:
    from rlkit_data.delimited.feed import Feed

    name = getattr(file, "name", None)
    label = name if isinstance(name, str) and name != "<stdin>" else "Standard input"
    feed = Feed(file, label, width, encoding=encoding, decimal=decimal)
    notes, problems, warnings = _remarks(feed, label)

    def read(names: Sequence[str]) -> Iterator[Cells]:
        for part in feed.rows():
            notes[:], found, warnings[:] = _remarks(feed, label)
            problems.update(found)
            yield _cells(part, names, label)

    return Source(label, list(feed.names), feed.has_header, None, notes, problems, read, warnings)


def _remarks(table: "Table", label: str) -> tuple[list[str], dict[str, str], list[str]]:
    """Its notes, problems and warnings."""
    problems = {name: one.problem for name, one in table.columns.items() if one.numbers and one.problem}
    return table.notes, problems, [f"{label}: {warning}" for warning in table.warnings]


def _cells(part: "Rows", names: Sequence[str], label: str) -> Cells:
    return _finite({name: _column(part.frame[name]) for name in names}, f"{label}: line", part.lines)


def _column(values: Any) -> np.ndarray:
    array = np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
    if array.ndim != 1 or array.dtype.kind == "c":
        raise FormatError("Each column must be a sequence of real numbers or of text.")
    if array.dtype.kind in "biuf":
        return array.astype(float)
    cells = [
        None if _is_missing(cell) else cell
        for cell in (array.astype(str) if array.dtype.kind in "mM" else array)
    ]
    if all(cell is None or isinstance(cell, int | float | np.number | np.bool_) for cell in cells):
        return np.array(cells, float)
    return np.array([None if cell is None else str(cell).strip() for cell in cells], object)


def _is_missing(cell: Any) -> bool:
    return cell is None or str(cell).strip() in ("", "nan", "NaT", "<NA>")


def _stray_text(name: str, column: np.ndarray) -> str | None:
    if column.dtype != object:
        return None
    cells = [(row, cell) for row, cell in enumerate(column) if cell is not None]
    text = [(row, cell) for row, cell in cells if not _is_number(cell)]
    if len(text) == len(cells):
        return None
    row, cell = (text or cells)[0]
    return f"row {row}, column {name!r}: {cell!r} is text among numbers. Make it a number, or None."


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _finite(cells: Cells, where: str, numbers: Sequence[int] | np.ndarray) -> Cells:
    for name, column in cells.items():
        if column.dtype != object and np.isinf(column).any():
            row = int(np.isinf(column).argmax())
            raise FormatError(
                f"{where} {numbers[row]}, column {name!r}: {column[row]} is not finite. "
                "Correct or empty the cell."
            )
    return cells
