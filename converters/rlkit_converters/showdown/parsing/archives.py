"""Finds the battle logs in a file: itself, its rows, or the members of gzip, bzip2, xz, zip or tar."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rlkit_converters.showdown.parsing.containers import (
    MAX_LOG_BYTES,
    looks_like_log,
    parse_container,
    parse_object,
)
from rlkit_converters.showdown.parsing.dumps import PARQUET_MAGIC, Rows, parquet_rows, text_rows
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC, decompressor
from rlkit_data.system.text import encoding_of

MAX_TAR_MEMBER_BYTES = 1 << 30  # Passing over a member of a tar means unpacking it.
MAX_LAYERS = 4  # A .tar.gz of .gz files has three.

_HEAD_BYTES = 1 << 20  # A replay page holds the rendered battle, sometimes before its log.
_SNIFFED_MEMBERS = 200
# zipfile raises RuntimeError for a password and NotImplementedError, its subclass, for a codec.
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Member:
    """A log, or something that may be one but cannot be read.

    Attributes:
        name: the path inside the archive, or the place in the dump; empty for the file itself.
        data: its text, or its row. With a `problem`, whatever there is that looks like a log.
        warning: of an encoding that was guessed.
    """

    name: str
    data: str | dict[str, Any] | None = None
    problem: str = ""
    warning: str | None = None

    def contents(self) -> dict[str, Any]:
        """The arguments of `BattleRecord.from_lines`."""
        if self.problem:
            raise FormatError(self.problem)
        return parse_container(self.data) if isinstance(self.data, str) else parse_object(self.data)


Members = Iterator[Member | None]
"""With None for each file that is no log, so that a caller can give up early."""


def unpack(path: str | PathLike[str], encoding: str | None = None) -> Iterator[Member]:
    """The logs in a file, one at a time. Members that are not logs are passed over."""
    with Path(path).open("rb") as stream:
        yield from filter(None, _Walk(encoding).file(stream, "", MAX_LAYERS))


def holds_logs(path: Path) -> bool:
    """Whether the file is a log or a dump, or an archive with one among its first members."""
    with path.open("rb") as stream:
        members = zip(range(_SNIFFED_MEMBERS), _Walk(None).file(stream, "", MAX_LAYERS), strict=False)
        return any(member and member.data is not None for _, member in members)


@dataclass(frozen=True)
class _Walk:
    encoding: str | None

    def file(self, stream: IO[bytes], name: str, layers: int) -> Members:
        head = b""
        try:
            head = stream.read(512)
            stream.seek(0)
            opener = self._opener(head)
            if opener is None:
                yield from self._text(stream, name)
            elif layers == 0:
                yield Member(name, problem=f"it is packed in over {MAX_LAYERS} layers. Unpack it first.")
            else:
                yield from opener(stream, name, layers - 1)
        except _DAMAGE as error:
            problem = f"the archive is damaged, cut off or locked ({error}). Copy it again."
            yield Member(name, "" if looks_like_log(head) else None, problem)

    def _opener(self, head: bytes) -> Callable[[IO[bytes], str, int], Members] | None:
        if head[257:262] == b"ustar":
            return self._tar
        if head.startswith(ZIP_MAGIC):
            return self._zip
        if head.startswith(PARQUET_MAGIC):
            return lambda stream, name, layers: _as_members(parquet_rows(stream), name)
        if decompress := decompressor(head):
            return lambda stream, name, layers: self.file(decompress(stream), name, layers)
        return None

    def _zip(self, stream: IO[bytes], name: str, layers: int) -> Members:
        with zipfile.ZipFile(stream) as archive:
            for info in archive.infolist():
                if not info.is_dir():
                    with archive.open(info) as member:
                        yield from self._member(member, name, info.filename, layers)

    def _tar(self, stream: IO[bytes], name: str, layers: int) -> Members:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
                if info.size > MAX_TAR_MEMBER_BYTES:
                    yield Member(name, problem=f"its member {info.name} is over 1 GiB. Unpack it first.")
                    return
                if info.isfile() and (member := archive.extractfile(info)):
                    yield from self._member(member, name, info.name, layers)
        stream.read(_HEAD_BYTES)  # A compressed stream verifies its checksum at its end.

    def _member(self, member: IO[bytes], archive: str, path: str, layers: int) -> Members:
        name, head = str(PurePosixPath(archive, path.lstrip("/"))), member.read(512)
        if PurePosixPath(path).name.startswith("._"):
            yield None
        elif self._opener(head) is None:
            yield from self._text(member, name, head)
        elif len(data := head + member.read(MAX_LOG_BYTES)) > MAX_LOG_BYTES:
            yield Member(
                name, problem="it is an archive of over 16 MiB inside another. Unpack the outer one."
            )
        else:
            yield from self.file(io.BytesIO(data), name, layers)

    def _text(self, rest: IO[bytes], name: str, head: bytes = b"") -> Members:
        """One log, or the rows of a dump, from a `head` that has been read and the `rest` after it."""
        head += rest.read(_HEAD_BYTES)
        is_log, stream = looks_like_log(head), io.BufferedReader(_Rejoined(head, rest))
        try:
            if is_log or looks_like_log(head, quoted=True):
                encoding = encoding_of(head, self.encoding)
                if rows := text_rows(
                    head.decode(encoding.name, "ignore").lstrip("\ufeff"), stream, encoding.name
                ):
                    yield from _as_members(rows, name, encoding.warning)
                    return
            if not is_log:
                empty_or_foreign = "it is named like a server log but holds no battle. Copy it again."
                yield Member(name, problem=empty_or_foreign) if name.endswith(".log.json") else None
                return
            if len(head) >= _HEAD_BYTES:
                if len(head := stream.read(MAX_LOG_BYTES + 1)) > MAX_LOG_BYTES:
                    raise FormatError("it is over 16 MiB, the limit for a log. Save one battle in each file.")
                encoding = encoding_of(head, self.encoding)
            yield Member(name, encoding.decode(head), warning=encoding.warning)
        except FormatError as error:
            yield Member(name, "", str(error)) if is_log else None


def _as_members(rows: Rows, name: str, warning: str | None = None) -> Members:
    for place, row in rows:
        where = f"{name}/{place}".strip("/")
        yield Member(where, "", str(row)) if isinstance(row, FormatError) else Member(where, row, "", warning)


class _Rejoined(io.RawIOBase):
    """A stream from its start again, for one that cannot seek, such as the member of a tar."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
