"""A table in a text file, read in batches of any size in little memory."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

import numpy as np
import polars as pl

from rlkit_data.delimited.cells import Column, Survey, conclude
from rlkit_data.delimited.layout import Layout, find_layout
from rlkit_data.delimited.records import JOINT, SPACES, records
from rlkit_data.errors import FormatError
from rlkit_data.progress import progress_bar
from rlkit_data.system.text import numbered_lines
from rlkit_data.system.wording import counted, some

_HEAD_LINES, _HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 300, 1 << 18, 8
_BATCH_CHARACTERS, _BATCH_CELLS = 16 << 20, 1 << 20
_ASIDES = ("# ", f"#{JOINT}", "```")


@dataclass(frozen=True)
class Rows:
    """Consecutive rows, with null for missing cells, and the line of the file on which each starts."""

    frame: pl.DataFrame
    lines: np.ndarray


def open_table(path: str | os.PathLike[str]) -> "Table":
    """Find the separator and the header from the first lines. The rest is read only when it is asked for.

    Raises:
        FormatError: here and in every method of the table, naming the file, the line and the cause.
    """
    head, size = [], 0
    with closing(numbered_lines(Path(path))) as lines:
        for line in lines:
            head += [line] if line[1].strip() else []
            size += len(line[1])
            if len(head) == _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) >= _FEWEST_HEAD_LINES):
                break
    try:
        return Table(Path(path), find_layout(head))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


class Table:
    """Made by `open_table`.

    Attributes:
        names: distinct. An unnamed column is `column_N`, from 1, and a repeated name becomes `name (2)`.
        repeated: the names that the header has more than once.
    """

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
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
            "read commas as decimal marks": self._survey[1] == ",",
        }
        return [note for note, applies in notes.items() if applies]

    def batches(self, names: Sequence[str] | None = None) -> Iterator[Rows]:
        """The rows, some megabytes at a time, with all columns or those named."""
        columns, mark = self._chosen(names), self._survey[1]
        for cells, lines in self._cells("reading", [column.name for column in columns]):
            yield Rows(pl.DataFrame([c.parse(cells[c.name], mark) for c in columns]), lines)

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
    def _survey(self) -> tuple[list[Column], str, int]:
        surveys, count = [Survey(name) for name in self.names], 0
        for cells, lines in self._cells("checking", self.names):
            count += len(lines)
            for survey in surveys:
                survey.add(cells[survey.name], lines)
        return *conclude(surveys, self.layout.separator), count

    def _cells(
        self, activity: str, names: Sequence[str]
    ) -> Iterator[tuple[dict[str, pl.Series], np.ndarray]]:
        for lines, texts in self._blocks(activity):
            block = pl.Series(texts, dtype=pl.String)
            parts = block.str.split_exact(JOINT, self.layout.width - 1).struct.unnest()
            cells = {name: part.alias(name) for name, part in zip(self.names, parts, strict=True)}
            if block.str.contains(r"\s").any():
                cells = {name: cells[name].str.strip_chars() for name in names}
            yield cells, np.array(lines)

    def _blocks(self, activity: str) -> Iterator[tuple[list[int], list[str]]]:
        layout, size = self.layout, 0
        lines: list[int] = []
        texts: list[str] = []
        header = JOINT.join(layout.header or ())
        with progress_bar(self.path.stat().st_size, f"{activity} {self.path.name}", "B") as bar:
            body = dropwhile(lambda line: line[0] < layout.start, numbered_lines(self.path, bar.update))
            try:
                for line, text in records(body, layout.separator):
                    if text.count(JOINT) != layout.width - 1 or text.startswith(_ASIDES):
                        text = self._mended(line, text)
                    if text and text != header:  # Joined files repeat their header.
                        lines.append(line)
                        texts.append(text)
                        size += len(text)
                    if size > _BATCH_CHARACTERS or len(texts) * layout.width > _BATCH_CELLS:
                        yield lines, texts
                        lines, texts, size = [], [], 0
            except FormatError as error:
                raise FormatError(f"{self.path}: {str(error).removeprefix(f'{self.path}: ')}") from None
        if texts:
            yield lines, texts

    def _mended(self, line: int, text: str) -> str:
        """A row without the empty cells at its end; nothing for a comment or a Markdown fence."""
        cells, width = text.split(JOINT), self.layout.width
        if len(cells) == width > 1 and self.layout.separator != SPACES:
            return text
        if text.startswith(_ASIDES):
            return ""
        if len(cells) > width and not "".join(cells[width:]).strip():
            return JOINT.join(cells[:width])
        fix = "Complete or delete the line." if len(cells) < width else "Quote cells that hold the separator."
        found, expected = counted(len(cells), "cell"), counted(width, "column")
        raise FormatError(f"line {line} has {found}, but the table has {expected}. {fix}")
