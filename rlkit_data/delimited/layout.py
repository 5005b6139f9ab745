"""Finding the table in the first lines of a file: its separator, its header, and where its rows start."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from rlkit_data.delimited.cells import is_text, is_value
from rlkit_data.errors import FormatError
from rlkit_data.system.text import MAX_LINE_CHARACTERS

if TYPE_CHECKING:
    from _csv import Reader

MAX_COLUMNS = 100_000
SPACES = " "  # As a separator: any run of spaces and tabs.
END_OF_FILE = "\x1a"  # Of DOS.

_SEPARATORS = ("\t", ";", ",", "|", SPACES)  # The earlier one wins a tie.
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
JUDGED_LINES = 300  # The most that `find_layout` needs.
_JUDGED_COLUMNS = 200
_LONGEST_UNIT = 12


class _Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """
    Attributes:
        header: the names as written, or None if there are none.
        start: the first line that can hold data.
        skipped: lines above `start` that are neither blank nor the header, such as titles and units.
        numeric: whether any column of the first rows holds numbers, as none does in prose.
    """

    separator: str
    width: int
    header: tuple[str, ...] | None
    start: int
    skipped: tuple[int, ...]
    numeric: bool


def find_layout(lines: Sequence[tuple[int, str]]) -> Layout:
    """Raises FormatError if `lines`, the first of a file, are all blank or absurdly wide."""
    separators: Sequence[str] = _SEPARATORS
    if lines and (declared := _DECLARED.fullmatch(lines[0][1])) and declared[1] != '"':
        separators, lines = [declared[1]], lines[1:]
    samples = {separator: rows for separator in separators if (rows := _sample(lines, separator))}
    if not samples or all(not line.strip(',;\t \n"') for _, line in lines):
        list(_rows(lines, separators[0]))  # Raises if an open quote is the cause.
        raise FormatError("it is empty. Save or export the table again.")
    layouts = {separator: _layout(separator, rows) for separator, rows in samples.items()}
    best = max(layouts.values(), key=lambda layout: _merit(layout, samples[layout.separator]))
    if "\t" in layouts and _splits_decimals(best, samples[best.separator]):
        return layouts["\t"]
    if best.width > MAX_COLUMNS:
        raise FormatError(f"it has {best.width:,} columns, and the limit is {MAX_COLUMNS:,}. Transpose it.")
    return best


def split_row(row: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([row], separator))]


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(END_OF_FILE)


def open_quote(line: int) -> FormatError:
    return FormatError(f"line {line} opens a quote that is never closed. Close or remove it.")


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    """Python's own, as it takes rows of any width."""
    if separator == SPACES:
        lines = map(_single_spaced, lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _single_spaced(line: str) -> str:
    return (line.replace("\t", " ").strip() if '"' in line else " ".join(line.split())) + "\n"


def _rows(lines: Sequence[tuple[int, str]], separator: str) -> Iterator[_Row]:
    reader, start = _reader([*(line for _, line in lines), ""], separator), 0
    for written in reader:
        if start < len(lines) < reader.line_num:
            raise open_quote(lines[start][0])
        if not is_blank(cells := [cell.strip() for cell in written]):
            yield _Row(lines[start][0], cells)
        start = reader.line_num


def _sample(lines: Sequence[tuple[int, str]], separator: str) -> list[_Row]:
    """A header may be written as a comment."""
    rows = []
    with contextlib.suppress(FormatError):  # The sample may end inside a quoted cell.
        for line, (first, *rest) in _rows(lines, separator):
            is_sign = separator == SPACES and first == "#" and rest
            rows.append(_Row(line, rest if is_sign else [first.removeprefix("# ").strip(), *rest]))
    return rows


def _layout(separator: str, rows: list[_Row]) -> Layout:
    later = rows[len(rows) // 2 :]
    widths = Counter(len(row.cells) for row in later)
    width = max(widths, key=lambda width: (widths[width], width))
    usual = [row.cells for row in later if len(row.cells) == width]
    filled = max(map(_filled, usual))
    judged = range(min(width, _JUDGED_COLUMNS))
    numeric = [c for c in judged if sum(is_value(r[c]) for r in usual) >= max(1, _texts(usual, c))]

    def is_data(row: _Row) -> bool:
        return 2 * sum(is_value(row.cells[c]) for c in numeric if c < len(row.cells)) > len(numeric)

    def is_label(row: _Row) -> bool:
        has_words = any(is_text(row.cells[c]) for c in numeric or judged if c < len(row.cells))
        cells = sum(map(bool, row.cells))
        return has_words and 2 * cells >= filled and cells >= min(filled, 2)

    first = next((number for number, row in enumerate(rows) if is_data(row)), len(rows))
    labels = [row for row in rows[:first] if is_label(row)]
    if not numeric:
        labels = labels[:1]
    elif not labels and first < len(rows) and _has_numbered_names(rows[first].cells, usual, numeric):
        labels = [rows[first]]
    if not labels:
        start = next((r for r in rows if is_data(r) or (len(r.cells) == width and _is_gappy(r))), rows[0])
        skipped = tuple(row.line for row in rows if row.line < start.line)
        return Layout(separator, filled, None, start.line, skipped, bool(numeric))
    header = last = _header(labels)
    if below := [row for row in rows[:first] if row.line > header.line and numeric]:
        last = below[0] if _are_units(below[0].cells, numeric) else header
    skipped = tuple(row.line for row in rows if row.line <= last.line and row is not header)
    named = max(_filled(header.cells), min(filled, len(header.cells)))
    body = next((row.line for row in rows if row.line > last.line), last.line + 1)
    return Layout(separator, named, tuple(header.cells[:named]), body, skipped, bool(numeric))


def _header(labels: list[_Row]) -> _Row:
    """The row of names, among group names above it and units below it."""
    block = labels[-1:]
    for row in reversed(labels[:-1]):
        if row.line != block[0].line - 1:
            break
        block.insert(0, row)
    return max(block, key=lambda row: len(set(filter(is_text, row.cells))))


def _are_units(cells: list[str], numeric: list[int]) -> bool:
    short = all(len(cell) <= _LONGEST_UNIT and not is_value(cell) and cell[:1] != "#" for cell in cells)
    return short and any(is_text(cells[c]) or cells[c] == "-" for c in numeric if c < len(cells))


def _has_numbered_names(cells: list[str], usual: list[list[str]], numeric: list[int]) -> bool:
    """Such as `time,400,410`, or the `0,1,2` that pandas writes above an array."""
    if 0 in numeric and cells[0][:1].isalpha() and is_text(cells[0]):
        return True
    names = cells[1:] if cells[0] == "" else cells
    counts = names == [str(number) for number in range(len(names))]
    unlike_rows = len(names) > 2 and not any("".join(row).isdigit() for row in usual)
    return counts and (names is not cells or unlike_rows)


def _merit(layout: Layout, rows: list[_Row]) -> tuple[bool, bool, int]:
    """The right separator gives several columns, a header, and the most digits in cells that are numbers."""
    body = [row.cells for row in rows if row.line >= layout.start]
    fitting = [cells for cells in body if _filled(cells) <= layout.width <= len(cells)]
    cells = [cell for row in fitting for cell in row[:_JUDGED_COLUMNS]]
    split = any(len(row) > 1 for row in body[len(body) // 2 :]) if body else layout.width > 1
    if layout.separator == SPACES and any(cell.endswith((",", ";")) for cell in cells):
        split = False
    if not split or layout.width == 1:
        return False, False, 0
    return True, layout.header is not None, sum(map(len, filter(is_value, cells)))


def _splits_decimals(layout: Layout, rows: list[_Row]) -> bool:
    """Whether two unnamed columns are in truth one named column of numbers with decimal commas."""
    if layout.separator != "," or layout.width != 2 or layout.header is not None:
        return False
    body = [row.cells for row in rows if row.line >= layout.start]
    return layout.start - 1 in layout.skipped and all(is_value(",".join(cells)) for cells in body)


def _is_gappy(row: _Row) -> bool:
    """Whether it is data with cells missing, rather than a title that a spreadsheet padded."""
    return not (row.cells[0][:1].isalpha() and is_text(row.cells[0]))


def _texts(rows: list[list[str]], column: int) -> int:
    return sum(is_text(row[column]) for row in rows)


def _filled(cells: list[str]) -> int:
    """How many cells there are without the empty ones at the end."""
    return next((len(cells) - number for number, cell in enumerate(reversed(cells)) if cell), 0)
