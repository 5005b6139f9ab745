"""Dumps of many replays: JSON Lines, CSV or Parquet, with one battle in each row's `log`."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from rlkit_converters.showdown.parsing.containers import KEYS, MAX_LOG_BYTES, load_json, looks_like_log
from rlkit_data.errors import FormatError

PARQUET_MAGIC = b"PAR1"
_ROWS_AT_ONCE = 64
_HEADER_LINES = 5  # A title may come first.
_JSON_LINES = re.compile(r"\s*(?:[#/`][^\r\n]*\s+)?\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")  # Perhaps after a comment.
_JSON_LIST = re.compile(r"\s*\[")

Rows = Iterator[tuple[str, dict[str, Any] | FormatError]]
"""Each row's place, such as "line 7", with its cells by column, or with why it cannot be read."""


def text_rows(head: str, stream: IO[bytes], encoding: str) -> Rows | None:
    """The rows of a text that starts with `head`; None if it is no dump, but one battle."""

    def text() -> IO[str]:  # Only names are not ASCII, and one stray byte in them must not end the dump.
        return io.TextIOWrapper(stream, encoding, errors="replace", newline="")

    if _JSON_LINES.match(head):
        return _json_lines(text())
    if _JSON_LIST.match(head):
        return _json_list(text())
    for skipped, line in enumerate(head[: 1 << 12].splitlines()[:_HEADER_LINES]):
        for separator in ",;\t" if line[:1] != "|" else "":
            names = [_column(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
            if "log" in names and not any(other in "".join(names) for other in ",;\t"):
                return _csv_rows(text(), skipped + 1, separator, names)
    return None


def parquet_rows(stream: IO[bytes]) -> Rows:
    """No rows, unless the file has battles in a column `log`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    number = 0
    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = {name: _column(name) for name in file.schema_arrow.names if _column(name) in KEYS}
        if "log" not in names.values():
            return
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=list(names), use_threads=False):
            rows = batch.rename_columns([names[name] for name in batch.schema.names]).to_pylist()
            if number == 0 and not any(_is_log(row["log"]) for row in rows):
                return
            for row in rows:
                number += 1
                yield f"row {number}", row
    except (OSError, pa.ArrowException) as error:
        if number:  # Else nothing says that it holds battles.
            yield (
                f"row {number + 1}",
                FormatError(f"the file is damaged from here on ({error}). Copy it again."),
            )


def _is_log(cell: object) -> bool:
    lines = cell if isinstance(cell, list) else [cell]
    return looks_like_log(
        b"\n".join(line if isinstance(line, bytes) else str(line).encode() for line in lines)
    )


def _column(name: str) -> str:
    return name.strip('\ufeff \t"').lower()


def _json_lines(text: IO[str]) -> Rows:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LOG_BYTES), ""), start=1):
        if len(line) == MAX_LOG_BYTES:
            yield (
                f"line {number}",
                FormatError("it is over 16 MiB, so reading stops here. Take the line out."),
            )
            return
        if line.strip():
            try:
                yield f"line {number}", _as_row(load_json(line.removeprefix("\ufeff")))
            except FormatError as error:
                yield f"line {number}", error


def _json_list(text: IO[str]) -> Rows:
    try:
        if len(whole := text.read(MAX_LOG_BYTES)) == MAX_LOG_BYTES:
            raise FormatError("it is a JSON list of over 16 MiB. Save it as JSON Lines, a battle in each.")
        entries = load_json(whole.removeprefix("\ufeff"))
    except FormatError as error:
        yield "", error
        return
    yield from ((f"entry {number}", _as_row(entry)) for number, entry in enumerate(entries, start=1))


def _as_row(entry: object) -> dict[str, Any] | FormatError:
    return (
        entry if isinstance(entry, dict) else FormatError("it is no JSON object with a 'log'. Take it out.")
    )


def _csv_rows(text: IO[str], skipped: int, separator: str, names: list[str]) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LOG_BYTES))
    reader, number = csv.reader(islice(text, skipped, None), delimiter=separator, strict=True), 0
    try:
        for cells in (cells for cells in reader if any(map(str.strip, cells))):
            number += 1
            if len(cells) < len(names) or any(cells[len(names) :]):
                problem = f"it has {len(cells)} cells for {len(names)} columns. Put each log in quotes."
                yield f"row {number}", FormatError(problem)
            else:
                yield f"row {number}", dict(zip(names, cells, strict=False))
    except csv.Error as error:
        problem = f"the file is cut off or wrongly quoted from here on ({error}). Save it again."
        yield f"row {number + 1}", FormatError(problem)
