"""Arrow IPC files and streams, some batches at a time. Sizes are checked before polars sees them."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from rlkit_converters.limits import Budget
from rlkit_converters.tables.frames import explained
from rlkit_data.arrays import MAX_NESTING
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten

_FILE_MAGIC, _CONTINUATION = b"ARROW1\0\0", b"\xff" * 4
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_FRAME_BYTES = 16 << 20


class _Table(NamedTuple):
    """A table in a FlatBuffer, in which Arrow writes its headers. Slots are numbered as in Message.fbs."""

    data: bytes
    start: int

    def number(self, slot: int, code: str) -> int:
        return self._at(position, code) if (position := self._position(slot)) else 0

    def table(self, slot: int) -> "_Table | None":
        return _Table(self.data, self._target(position)) if (position := self._position(slot)) else None

    def tables(self, slot: int) -> list["_Table"]:
        return [_Table(self.data, self._target(position)) for position in self._items(slot, 4)]

    def pairs(self, slot: int) -> list[tuple[int, int]]:
        return [(self._at(position, "q"), self._at(position + 8, "q")) for position in self._items(slot, 16)]

    def text(self, slot: int) -> str:
        items = self._items(slot, 1)
        return self.data[items.start : items.stop].decode()

    def _items(self, slot: int, size: int) -> range:
        if not (position := self._position(slot)):
            return range(0)
        start = self._target(position)
        return range(start + 4, start + 4 + size * self._at(start, "I"), size)

    def _position(self, slot: int) -> int:
        slots = self.start - self._at(self.start, "i")
        offset = self._at(slots + 4 + 2 * slot, "H") if 4 + 2 * slot < self._at(slots, "H") else 0
        return offset and self.start + offset

    def _target(self, position: int) -> int:
        return position + self._at(position, "I")

    def _at(self, position: int, code: str) -> int:
        return struct.unpack_from(f"<{code}", self.data, position)[0]


class _Message(NamedTuple):
    kind: int
    header: _Table
    data: bytes
    unpacked: int


def read_frames(path: Path) -> Iterator[pl.DataFrame]:
    """At least one frame, which may be empty."""
    opening, batches, size, given = [], [], 0, False
    for message in _messages(path):
        if message.kind != _BATCH:
            opening.append(message.data)
            continue
        batches.append(message.data)
        size += message.unpacked
        if size >= _FRAME_BYTES:
            yield _frame(opening + batches)
            batches, size, given = [], 0, True
    if batches or not given:
        yield _frame(opening + batches)


def column_names(path: Path) -> list[str]:
    with _parsing():
        return [field.text(0) for field in _schema(path).tables(1)]


def field_metadata(path: Path) -> dict[str, dict[str, str]]:
    """By path, for the columns and the members of structs. polars drops it."""

    def walk(fields: list[_Table], prefix: str, depth: int) -> Iterator[tuple[str, dict[str, str]]]:
        for field in fields if depth < MAX_NESTING else ():
            (name,) = flatten({field.text(0): None}, prefix)
            yield name, {pair.text(0): pair.text(1) for pair in field.tables(6)}
            yield from walk(field.tables(5), f"{name}/", depth + 1)

    with _parsing():
        return dict(walk(_schema(path).tables(1), "", 0))


def _schema(path: Path) -> _Table:
    for message in _messages(path):
        if message.kind == _SCHEMA:
            return message.header
    raise ValueError("no schema")


def _frame(messages: list[bytes]) -> pl.DataFrame:
    with explained():
        return pl.read_ipc_stream(io.BytesIO(b"".join([*messages, _CONTINUATION, bytes(4)])))


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (struct.error, ValueError) as error:
        raise FormatError(f"its Arrow data is cut off or damaged ({error}). Copy or save it again.") from None


def _messages(path: Path) -> Iterator[_Message]:
    budget = Budget(path.stat().st_size)
    with path.open("rb") as file, _parsing():
        is_file = file.read(8) == _FILE_MAGIC
        file.seek(8 * is_file)
        while marker := file.read(8):
            if marker[:4] != _CONTINUATION or len(marker) < 8:
                raise ValueError("a batch has no header")
            if not (head := _take(file, int.from_bytes(marker[4:], "little"), budget)):
                return
            message = _Table(head, struct.unpack_from("<I", head)[0])
            kind, header = message.number(1, "B"), message.table(2)
            if header is None:
                raise ValueError("a batch has no header")
            body = _take(file, message.number(3, "q"), budget)
            batch = header.table(1) if kind == _DICTIONARY else header if kind == _BATCH else None
            unpacked = 0 if batch is None else _unpacked(batch, body)
            budget.check_piece("a batch of rows", unpacked)
            yield _Message(kind, header, marker + head + body, unpacked)
        if is_file:
            raise ValueError("it has no end")


def _take(file: BinaryIO, size: int, budget: Budget) -> bytes:
    if not 0 <= size <= budget.stored - file.tell():
        raise ValueError(f"a batch claims {size:,} bytes, more than the file holds")
    return file.read(size)


def _unpacked(batch: _Table, body: bytes) -> int:
    """The most that a batch claims, by its buffers or by the length of a column."""
    lengths, buffers = [batch.number(0, "q"), *(length for length, _ in batch.pairs(1))], batch.pairs(2)
    if min(lengths) < 0 or any(min(start, size) < 0 or start + size > len(body) for start, size in buffers):
        raise ValueError("a buffer lies outside its batch")
    size = len(body)
    if batch.table(3) is not None:  # Each buffer is compressed, and starts with its true size.
        size += sum(abs(struct.unpack_from("<q", body, start)[0]) for start, stored in buffers if stored)
    return max(size, *lengths)
