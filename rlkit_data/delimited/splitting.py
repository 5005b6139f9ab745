"""From the lines below the header to columns of text, which pyarrow splits."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from rlkit_data.delimited.layout import END_OF_FILE, SPACES, Layout, is_blank, open_quote, split_row
from rlkit_data.errors import FormatError
from rlkit_data.system.text import MAX_LINE_CHARACTERS
from rlkit_data.system.wording import counted

_LINE = "line"
_CHUNK_CHARACTERS = 4 << 20
_END = "\0"  # No text holds it. A row that runs on into it has a quote that is still open.
_STAND_IN = "\x1f"  # For a separator outside ASCII, which pyarrow does not take.
_QUOTED = r'(?:"[^"]*(?:"|\z))+'  # A chunk may end inside a cell.


def split_rows(
    blocks: Iterable[tuple[int, str]], layout: Layout, at_once: bool = False
) -> Iterator[pl.DataFrame]:
    """The rows of data: stripped cells in columns named by their places from 0, and then the line of each.

    Args:
        at_once: split each block as it comes, without waiting for megabytes.
    Raises:
        FormatError: for an open quote, or a row with too few or too many cells.
    """
    line, waiting = layout.start, ""
    for chunk in _chunks(blocks, layout.start, 1 if at_once else _CHUNK_CHARACTERS):
        text = waiting + chunk
        rows, used = _split(text, line, layout)
        yield _data(rows, layout)
        line += used
        waiting = "" if used == text.count("\n") else text.split("\n", used)[-1]
        if len(waiting) > MAX_LINE_CHARACTERS:
            break
    if waiting:
        raise open_quote(line)


def _chunks(blocks: Iterable[tuple[int, str]], start: int, characters: int) -> Iterator[str]:
    """Whole lines, from the one numbered `start`."""
    parts, size = [], 0
    for number, block in blocks:
        if number < start:
            block = "".join(block.split("\n", start - number)[start - number :])
        if block:
            parts.append(block if block.endswith("\n") else f"{block}\n")
            size += len(block)
        if size >= characters:
            yield "".join(parts)
            parts, size = [], 0
    if parts:
        yield "".join(parts)


def _split(text: str, first_line: int, layout: Layout) -> tuple[pl.DataFrame, int]:
    """The rows that end within `text`, and how many lines they take."""
    rows, odd = _parse(_tidied(text, layout.separator) + _END, layout)
    fits = np.ones(rows.height + len(odd), bool)
    fits[list(odd)] = False
    spans = np.ones(len(fits), np.int64)
    if len(fits) <= text.count("\n"):  # Some cells hold line ends.
        spans[fits] += rows.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series().to_numpy()
        spans[~fits] += np.array([row.count("\n") for row in odd.values()], np.int64)
    lines = first_line + spans.cumsum() - spans
    end = int(lines[-1])
    rows = rows.with_columns(pl.Series(_LINE, lines[fits])).filter(pl.col(_LINE) < end)
    starts = zip(lines[~fits].tolist(), odd.values(), strict=True)
    mended = [(*cells, line) for line, row in starts if line < end and (cells := _mended(line, row, layout))]
    if mended:
        rows = pl.concat([rows, pl.DataFrame(mended, rows.schema, orient="row")]).sort(_LINE)
    return rows, end - first_line


def _tidied(text: str, separator: str) -> str:
    """pyarrow knows neither runs of spaces as a separator, nor spaces in front of a quoted cell."""
    cells = pl.Series([text])
    if separator == SPACES:
        cells = cells.str.replace_all(rf"[^\S\n]*({_QUOTED}\S*|\S+)[^\S\n]*", "${1} ")
        return cells.str.replace_all(" \n", "\n", literal=True).item()
    if ' "' in text:
        return cells.str.replace_all(rf"(?m)(^|{pl.escape_regex(separator)}) *({_QUOTED})", "${1}${2}").item()
    return text


def _parse(text: str, layout: Layout) -> tuple[pl.DataFrame, dict[int, str]]:
    """The rows that are as wide as the table, and the text of the others by their places from 0."""
    delimiter = layout.separator if layout.separator.isascii() else _STAND_IN
    names, odd = list(map(str, range(layout.width))), {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text.replace(delimiter, layout.separator)
        return "skip"

    data = text.replace(layout.separator, delimiter).encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    rows = pl.DataFrame(table)
    if delimiter != layout.separator:
        rows = rows.select(pl.all().str.replace_all(delimiter, layout.separator, literal=True))
    return rows, odd


def _mended(line: int, row: str, layout: Layout) -> list[str]:
    """Its cells without the empty ones at the end; none for a blank row, a comment or a Markdown fence."""
    cells, width = split_row(row, layout.separator), layout.width
    if is_blank(cells) or _is_aside(cells):
        return []
    if len(cells) >= width and not any(cells[width:]):
        return cells[:width]
    fix = "Complete or delete the line." if len(cells) < width else "Quote cells that hold the separator."
    found, expected = counted(len(cells), "cell"), counted(width, "column")
    raise FormatError(f"line {line} has {found}, but the table has {expected}. {fix}")


def _data(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Without blank rows, comments, and the header that joined files repeat."""
    rows = rows.with_columns(pl.exclude(_LINE).str.strip_chars())
    header, first = list(layout.header or ()), rows["0"]
    comments = layout.width == 1 or layout.separator == SPACES  # Elsewhere `#` may start a label.
    suspects = first.is_in([*header[:1], "", END_OF_FILE]) | (first.str.contains("^(#|```)") & comments)
    if not suspects.any():
        return rows
    dropped = [
        line
        for *cells, line in rows.filter(suspects).iter_rows()
        if cells == header or is_blank(cells) or (comments and _is_aside(cells))
    ]
    return rows.filter(~pl.col(_LINE).is_in(dropped))


def _is_aside(cells: list[str]) -> bool:
    return cells[0].startswith(("# ", "```")) or (cells[0] == "#" and len(cells) > 1)
