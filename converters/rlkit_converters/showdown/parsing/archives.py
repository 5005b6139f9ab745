"""Finds the battle logs in a file: the file itself, or the members of gzip, bzip2, xz, zip or tar."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO

from rlkit_converters.showdown.parsing.containers import looks_like_log
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC, decompressor
from rlkit_data.system.text import encoding_of

MAX_LOG_BYTES = 16 << 20  # Also the limit for an archive inside an archive.
MAX_TAR_MEMBER_BYTES = 1 << 30  # Passing over a member of a tar means unpacking it.
MAX_LAYERS = 4  # A .tar.gz of .gz files has three.

_HEAD_BYTES = 1 << 20  # A replay page holds the rendered battle, sometimes before its log.
_SNIFFED_MEMBERS = 200
# zipfile raises RuntimeError for a password and NotImplementedError, its subclass, for a codec.
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Member:
    """A log, or something that may be one but cannot be read."""

    name: str  # The path inside the archive; empty for the file itself.
    data: bytes = b""
    problem: str = ""

    def decode(self, given: str | None = None) -> tuple[str, str | None]:
        """Its text, in the encoding that was `given` or is found, and a warning if that is a guess."""
        if self.problem:
            raise FormatError(self.problem)
        encoding = encoding_of(self.data, given)
        return encoding.decode(self.data), encoding.warning


def unpack(path: str | PathLike[str]) -> Iterator[Member]:
    """The logs in a file, one at a time. Members that are not logs are passed over."""
    with Path(path).open("rb") as stream:
        yield from filter(None, _walk(stream, "", MAX_LAYERS))


def holds_logs(path: Path) -> bool:
    """Whether the file is a log, or an archive with one among its first members."""
    with path.open("rb") as stream:
        members = zip(range(_SNIFFED_MEMBERS), _walk(stream, "", MAX_LAYERS), strict=False)
        return any(member and member.data for _, member in members)


def _walk(stream: IO[bytes], name: str, layers: int) -> Iterator[Member | None]:
    """Yields None for each file that is no log, so that a caller can give up early."""
    head = b""
    try:
        head = stream.read(512)
        opener = _opener(head)
        if opener is None:
            yield _read_log(head, stream, name)
        elif layers == 0:
            yield Member(name, problem=f"it is packed in over {MAX_LAYERS} layers. Unpack it first.")
        else:
            stream.seek(0)
            yield from opener(stream, name, layers - 1)
    except _DAMAGE as error:
        problem = f"the archive is damaged, cut off or locked ({error}). Copy it again."
        yield Member(name, head if looks_like_log(head) else b"", problem)


def _opener(head: bytes) -> Callable[[IO[bytes], str, int], Iterator[Member | None]] | None:
    if head[257:262] == b"ustar":
        return _walk_tar
    if head.startswith(ZIP_MAGIC):
        return _walk_zip
    if decompress := decompressor(head):
        return lambda stream, name, layers: _walk(decompress(stream), name, layers)
    return None


def _walk_zip(stream: IO[bytes], name: str, layers: int) -> Iterator[Member | None]:
    with zipfile.ZipFile(stream) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                with archive.open(info) as member:
                    yield from _walk_member(member, name, info.filename, layers)


def _walk_tar(stream: IO[bytes], name: str, layers: int) -> Iterator[Member | None]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for info in archive:
            if info.size > MAX_TAR_MEMBER_BYTES:
                yield Member(name, problem=f"its member {info.name} is over 1 GiB. Unpack it first.")
                return
            if info.isfile() and (member := archive.extractfile(info)):
                yield from _walk_member(member, name, info.name, layers)
    stream.read(_HEAD_BYTES)  # A compressed stream verifies its checksum at its end.


def _walk_member(member: IO[bytes], archive: str, path: str, layers: int) -> Iterator[Member | None]:
    name = str(PurePosixPath(archive, path.lstrip("/")))
    head = member.read(512)
    if PurePosixPath(path).name.startswith("._"):
        yield None
    elif _opener(head) is None:
        yield _read_log(head, member, name)
    elif len(data := head + member.read(MAX_LOG_BYTES)) > MAX_LOG_BYTES:
        yield Member(name, problem="it is an archive of over 16 MiB inside another. Unpack the outer one.")
    else:
        yield from _walk(io.BytesIO(data), name, layers)


def _read_log(head: bytes, stream: IO[bytes], name: str) -> Member | None:
    head += stream.read(_HEAD_BYTES)
    if not looks_like_log(head):
        empty_or_foreign = "it is named like a server log but holds no battle. Copy it again."
        return Member(name, problem=empty_or_foreign) if name.endswith(".log.json") else None
    data = head + stream.read(MAX_LOG_BYTES) if len(head) > _HEAD_BYTES else head
    if len(data) > MAX_LOG_BYTES:
        return Member(name, head, "it is over 16 MiB, the limit for a log. Save one battle in each file.")
    return Member(name, data)
