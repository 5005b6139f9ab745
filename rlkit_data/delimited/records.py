"""From lines to records: the cells of one row, joined by a character that no text file holds."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain

from rlkit_data.errors import FormatError
from rlkit_data.system.text import MAX_LINE_CHARACTERS

JOINT = "\0"
SPACES = " "
"""As a separator: any run of spaces and tabs."""


def records(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[tuple[int, str]]:
    """Each row that is not blank, with the line on which it starts.

    Raises:
        FormatError: for a quote that is never closed.
    """
    lines = iter(lines)
    for number, line in lines:
        if '"' in line:
            record = JOINT.join(_quoted(number, line, lines, separator))
        elif separator == SPACES:
            record = JOINT.join(line.split())
        else:
            record = line.rstrip("\n").replace(separator, JOINT)
        if record.strip(f"{JOINT} \t\xa0\x1a"):
            yield number, record


def _quoted(number: int, line: str, rest: Iterator[tuple[int, str]], separator: str) -> list[str]:
    """A quoted cell may hold line ends, and then takes further lines from `rest`."""

    def further() -> Iterator[str]:
        yield from (text for _, text in rest)
        raise csv.Error

    if separator == SPACES:
        line = line.replace("\t", " ").strip() + "\n"
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    try:
        return next(csv.reader(chain([line], further()), delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise FormatError(f"line {number} opens a quote that is never closed. Close or remove it.") from None
