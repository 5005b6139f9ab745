"""A table in a text file, read in batches of any size in little memory."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from rlkit_data.delimited.cells import Column, Survey
from rlkit_data.delimited.decimals import Decimal, find_decimal, named_decimal
from rlkit_data.delimited.layout import JUDGED_LINES, Layout, find_layout
from rlkit_data.errors import FormatError
from rlkit_data.progress import progress_bar
from rlkit_data.system.text import Encoding, find_encoding, numbered_lines, text_blocks
from rlkit_data.system.wording import some

_HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 1 << 18, 8
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class Rows:
    """Consecutive rows, with null for missing cells, and the line of the file on which each starts."""

    frame: pl.DataFrame
    lines: np.ndarray


def open_table(
    path: str | os.PathLike[str], *, encoding: str | None = None, decimal: str | None = None
) -> "Table":
    """Find the separator and the header from the first lines. The rest is read only when it is asked for.

    Args:
        encoding: a codec's name. By default Unicode and Windows-1252 are told apart.
        decimal: the decimal mark, "point" or "comma". By default the columns decide.
    Raises:
        FormatError: here and in every method of the table, naming the file, the line and the cause.
    """
    head, size = [], 0
    with closing(numbered_lines(Path(path), encoding=encoding)) as lines:
        for line in lines:
            head += [line] if line[1].strip() else []
            size += len(line[1])
            if len(head) == JUDGED_LINES or (size > _HEAD_CHARACTERS and len(head) >= _FEWEST_HEAD_LINES):
                break
    try:
        return Table(Path(path), find_layout(head), encoding=encoding, decimal=decimal)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


class Table:
    """Made by `open_table`.

    Attributes:
        names: distinct. An unnamed column is `column_N`, from 1, and a repeated name becomes `name (2)`.
        repeated: the names that the header has more than once.
    """

    def __init__(
        self, path: Path, layout: Layout, *, encoding: str | None = None, decimal: str | None = None
    ) -> None:
        self.path, self.layout = path, layout
        self._given_encoding = encoding
        self._given_decimal = None if decimal is None else named_decimal(decimal)
        written = layout.header or [""] * layout.width
        self.repeated = [name for name, count in Counter(written).items() if name and count > 1]
        names: dict[str, None] = {}
        copies: Counter[str] = Counter()
        for number, cell in enumerate(written, start=1):
            name = stem = cell or f"column_{number}"
            while name in names:
                copies[stem] += 1
                name = f"{stem} ({copies[stem] + 1})"
            names[name] = None
        self.names = list(names)

    @property
    def has_header(self) -> bool:
        return self.layout.header is not None

    @property
    def columns(self) -> dict[str, Column]:
        """By name. The first use reads the whole file once, as any cell can change a column's type."""
        return {column.name: column for column in self._survey[0]}

    @property
    def num_rows(self) -> int:
        return self._survey[2]

    @property
    def notes(self) -> list[str]:
        """What was decided for the user, who should be told."""
        notes = {
            f"skipped line {some(self.layout.skipped)} as a title or units": self.layout.skipped,
            f"numbered the repeated column names {some(self.repeated)}": self.repeated,
            "read commas as decimal marks": self._survey[1].mark == "," and not self._given_decimal,
        }
        return [note for note, applies in notes.items() if applies]

    @property
    def warnings(self) -> list[str]:
        """What was guessed, each with the flag that decides it."""
        return [warning for warning in (self.encoding.warning, self._survey[1].warning) if warning]

    @cached_property
    def encoding(self) -> Encoding:
        return find_encoding(self.path, self._given_encoding)

    def batches(self, names: Sequence[str] | None = None, text: Collection[str] = ()) -> Iterator[Rows]:
        """The rows, some megabytes at a time, with all columns or those named.

        Those in `text` stay as they were written, as labels must: `1.1` and `1.10` are one number.
        """
        columns, mark = self._chosen(names), self._survey[1].mark

        def read(column: Column, cells: pl.Series) -> pl.Series:
            values = column.parse(cells, mark)
            return cells.set(values.is_null(), None) if column.name in text else values

        for cells, lines in self._cells("reading"):
            yield Rows(pl.DataFrame([read(column, cells[column.name]) for column in columns]), lines)

    def read(self, names: Sequence[str] | None = None) -> pl.DataFrame:
        empty = pl.DataFrame(schema={column.name: column.dtype for column in self._chosen(names)})
        return pl.concat([empty, *(rows.frame for rows in self.batches(names))])

    def numbers(self, names: Sequence[str] | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches as float64 [rows, columns], NaN where a cell is missing, each with its lines. No text."""
        for column in self._chosen(names):
            if column.problem:
                raise FormatError(f"{self.path}: {column.problem}")
        for rows in self.batches(names):
            yield rows.frame.cast(pl.Float64).to_numpy(order="c", writable=True), rows.lines

    def _chosen(self, names: Sequence[str] | None) -> list[Column]:
        columns = self.columns
        if unknown := [name for name in names or () if name not in columns]:
            raise FormatError(f"{self.path}: it has no column '{unknown[0]}', only {some(self.names)}.")
        return [columns[name] for name in (self.names if names is None else names)]

    @cached_property
    def _survey(self) -> tuple[list[Column], Decimal, int]:
        surveys, count = [Survey(name) for name in self.names], 0
        for cells, lines in self._cells("checking"):
            count += len(lines)
            for survey in surveys:
                survey.add(cells[survey.name], lines)
        decimal = self._given_decimal or find_decimal(surveys, self.layout.separator)
        return [survey.conclude(decimal.mark, decimal.certain) for survey in surveys], decimal, count

    def _cells(self, activity: str) -> Iterator[tuple[dict[str, pl.Series], np.ndarray]]:
        from rlkit_data.delimited.splitting import (
            split_rows,
        )  # Knowing a file by its header needs no pyarrow.

        with progress_bar(self.path.stat().st_size, f"{activity} {self.path.name}", "B") as bar:
            try:
                for rows in split_rows(text_blocks(self.path, bar.update, self._given_encoding), self.layout):
                    for batch in rows.iter_slices(_BATCH_CELLS // self.layout.width + 1):
                        *parts, lines = batch.get_columns()
                        cells = {name: part.alias(name) for name, part in zip(self.names, parts, strict=True)}
                        yield cells, lines.to_numpy(writable=True)
            except FormatError as error:
                raise FormatError(f"{self.path}: {str(error).removeprefix(f'{self.path}: ')}") from None
