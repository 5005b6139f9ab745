"""A table that is still being written, such as standard input. Each row is read as soon as it has come."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from rlkit_data.delimited.cells import Column, Survey
from rlkit_data.delimited.decimals import Decimal, find_decimal
from rlkit_data.delimited.layout import JUDGED_LINES, Layout, find_layout
from rlkit_data.delimited.splitting import split_rows
from rlkit_data.delimited.table import Rows, Table
from rlkit_data.errors import FormatError
from rlkit_data.system.text import MAX_LINE_CHARACTERS, Encoding, encoding_of

_PIECE_BYTES = 1 << 16
_HEAD_LINES = 20  # After so many, what has come must show the layout.


class Feed(Table):
    """Its columns, decimal mark and number of rows are those of the rows so far, and it can be read once.

    Args:
        name: for messages.
        width: the fewest columns that it can have. A title with fewer is not taken for the table.
    """

    def __init__(
        self,
        file: io.BufferedIOBase,
        name: str,
        width: int = 1,
        *,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> None:
        self._given_encoding, blocks = encoding, self._lines(file)
        try:
            head, layout = _head(blocks, width)
        except FormatError as error:
            raise FormatError(f"{name}: {error}") from None
        super().__init__(Path(name), layout, encoding=encoding, decimal=decimal)
        self._blocks = chain([(1, head)], blocks)
        self._surveys, self._count = [Survey(name) for name in self.names], 0

    def rows(self) -> Iterator[Rows]:
        """All that have come since the last, waiting for at least one."""
        try:
            for rows in split_rows(self._blocks, self.layout, at_once=True):
                *cells, lines = rows.get_columns()
                for survey, part in zip(self._surveys, cells, strict=True):
                    survey.add(part, lines.to_numpy())
                self._count += len(lines)
                columns, decimal, _ = self._survey
                each = zip(columns, cells, strict=True)
                values = {column.name: column.parse(part, decimal.mark) for column, part in each}
                yield Rows(pl.DataFrame(values), lines.to_numpy())
        except FormatError as error:
            raise FormatError(f"{self.path}: {error}") from None

    @property
    def _survey(self) -> tuple[list[Column], Decimal, int]:
        decimal = self._given_decimal or find_decimal(self._surveys, self.layout.separator)
        return [one.conclude(decimal.mark, decimal.certain) for one in self._surveys], decimal, self._count

    def _lines(self, file: io.BufferedIOBase) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first line."""
        piece, line, text = file.read1(_PIECE_BYTES), 1, ""
        self.encoding: Encoding = encoding_of(piece, self._given_encoding)
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding.name)(), True)
        while piece:
            try:
                text += decoder.decode(piece).replace("\ufeff", "")
            except UnicodeError as error:
                raise self.encoding.misfit(line + piece.count(b"\n", 0, getattr(error, "start", 0))) from None
            if "\0" in text or len(text) > MAX_LINE_CHARACTERS:
                raise FormatError(f"it is no table of text from line {line} on. Send rows of plain text.")
            if end := text.rfind("\n") + 1:
                yield line, text[:end]
                line, text = line + text.count("\n"), text[end:]
            piece = file.read1(_PIECE_BYTES)
        if text:
            yield line, text


def _head(blocks: Iterator[tuple[int, str]], width: int) -> tuple[str, Layout]:
    """The text up to the first row of numbers at least, and the layout that it shows."""
    head, lines = "", []
    for _, block in blocks:
        head += block
        lines = [(number, line) for number, line in enumerate(io.StringIO(head), start=1) if line.strip()]
        if any(character.isdigit() for character in head) or len(lines) >= _HEAD_LINES:
            layout = find_layout(lines[:JUDGED_LINES])
            rows = sum(number >= layout.start for number, _ in lines)
            # A lone line of numbers may yet prove to be a header, such as 0,1,2.
            has_row = layout.numeric and layout.width >= width and rows > (layout.header is None)
            if has_row or len(lines) >= _HEAD_LINES:
                break
    return head, find_layout(lines[:JUDGED_LINES])
