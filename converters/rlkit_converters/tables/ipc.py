"""Arrow IPC files and streams, some batches at a time. Sizes are checked before polars sees them.

Slots are numbered as in Arrow's Message.fbs, File.fbs and Schema.fbs.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from rlkit_converters.limits import Budget
from rlkit_converters.tables.flatbuffers import FlatTable
from rlkit_converters.tables.frames import explained
from rlkit_data.episode.arrays import MAX_NESTING
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten

_FILE_MAGIC, _CONTINUATION = b"ARROW1\0\0", b"\xff" * 4
_END = _CONTINUATION + bytes(4)
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_FRAME_BYTES = 16 << 20


class _Message(NamedTuple):
    kind: int
    header: FlatTable
    data: bytes
    unpacked: int


def read_frames(path: Path) -> Iterator[pl.DataFrame]:
    opening: list[bytes] = []
    batches: list[bytes] = []
    size = 0
    with path.open("rb") as file:
        for message in _messages(file):
            if batches and (message.kind != _BATCH or size >= _FRAME_BYTES):
                yield _frame(opening + batches)
                batches, size = [], 0
            (batches if message.kind == _BATCH else opening).append(message.data)
            size += message.unpacked
    if batches:
        yield _frame(opening + batches)


def column_names(path: Path) -> list[str]:
    with path.open("rb") as file, _parsing():
        return [field.text(0) for field in _schema(file).tables(1)]


def field_metadata(path: Path) -> dict[str, dict[str, str]]:
    with path.open("rb") as file:
        return metadata_in(file)


def metadata_in(file: BinaryIO) -> dict[str, dict[str, str]]:
    """By path, for the columns and the members of structs. polars drops it."""

    def walk(fields: list[FlatTable], prefix: str, depth: int) -> Iterator[tuple[str, dict[str, str]]]:
        for field in fields if depth < MAX_NESTING else ():
            (name,) = flatten({field.text(0): None}, prefix)
            yield name, {pair.text(0): pair.text(1) for pair in field.tables(6)}
            yield from walk(field.tables(5), f"{name}/", depth + 1)

    with _parsing():
        return dict(walk(_schema(file).tables(1), "", 0))


def _schema(file: BinaryIO) -> FlatTable:
    for message in _messages(file):
        if message.kind == _SCHEMA:
            return message.header
    raise ValueError("no schema")


def _frame(messages: list[bytes]) -> pl.DataFrame:
    with explained():
        return pl.read_ipc_stream(io.BytesIO(b"".join([*messages, _END])))


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (struct.error, ValueError) as error:
        raise FormatError(f"its Arrow data is cut off or damaged ({error}). Copy or save it again.") from None


def _messages(file: BinaryIO) -> Iterator[_Message]:
    """The schema first, and dictionaries before the batches that use them."""
    budget = Budget(file.seek(0, io.SEEK_END))
    with _parsing():
        file.seek(0)
        if file.read(8) != _FILE_MAGIC:
            file.seek(0)
            yield from iter(lambda: _next_message(file, budget), None)
            return
        file.seek(max(budget.stored - 10, 0))
        size, magic = struct.unpack("<i6s", file.read(10))
        if magic != _FILE_MAGIC[:6] or not 0 < size < budget.stored - 10:
            raise ValueError("it has no footer")
        end = file.seek(budget.stored - 10 - size)
        footer = FlatTable.root(file.read(size))
        starts = dict.fromkeys(block[0] for slot in (2, 3) for block in footer.structs(slot, "<qqq"))
        file.seek(8)
        schema = _take(file, min(starts, default=end) - 8, budget)
        if not schema.startswith(_CONTINUATION):  # polars writes it bare.
            schema = _CONTINUATION + struct.pack("<i", len(schema)) + schema
        yield from filter(None, [_next_message(io.BytesIO(schema), Budget(len(schema)))])
        for start in starts:
            file.seek(min(start, end))
            if (message := _next_message(file, budget)) is None:
                raise ValueError("a batch is missing")
            yield message


def _next_message(file: BinaryIO, budget: Budget) -> _Message | None:
    if (marker := file.read(8)) in (b"", _END):
        return None
    if marker[:4] != _CONTINUATION:
        raise ValueError("a batch has no header")
    head = _take(file, int.from_bytes(marker[4:], "little"), budget)
    message = FlatTable.root(head)
    kind, header = message.number(1, "B"), message.table(2)
    if header is None:
        raise ValueError("a batch has no header")
    body = _take(file, message.number(3, "q"), budget)
    batch = header.table(1) if kind == _DICTIONARY else header if kind == _BATCH else None
    unpacked = 0 if batch is None else _unpacked(batch, body)
    budget.check_piece("a batch of rows", unpacked)
    return _Message(kind, header, marker + head + body, unpacked)


def _take(file: BinaryIO, size: int, budget: Budget) -> bytes:
    if not 0 <= size <= budget.stored - file.tell():
        raise ValueError(f"a batch claims {size:,} bytes, more than the file holds")
    return file.read(size)


def _unpacked(batch: FlatTable, body: bytes) -> int:
    """The most that a batch claims, by its buffers or by the length of a column."""
    lengths, buffers = (
        [batch.number(0, "q"), *(length for length, _ in batch.structs(1, "<qq"))],
        batch.structs(2, "<qq"),
    )
    if min(lengths) < 0 or any(min(start, size) < 0 or start + size > len(body) for start, size in buffers):
        raise ValueError("a buffer lies outside its batch")
    size = len(body)
    if batch.table(3) is not None:  # Each buffer is compressed, and starts with its true size.
        size += sum(abs(struct.unpack_from("<q", body, start)[0]) for start, stored in buffers if stored)
    return max(size, *lengths)
