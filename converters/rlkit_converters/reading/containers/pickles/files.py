"""The files that pickles come in: bare, compressed, or in either layout of `torch.save`."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rlkit_converters.reading.containers.pickles.tensors import (
    LEGACY_MAGIC,
    load_legacy,
    load_zip,
    zip_prefix,
)
from rlkit_converters.reading.containers.pickles.unpickler import Loading
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC, decompressor

MAX_UNPACKED_BYTES = 16 << 30

_HEAD_BYTES = 512
_OLD_PROTOCOL = re.compile(rb"\(+[dl]p\d+\n|\(*[}\]]q|\(?[ci][\w.]+\n\w+\n")  # a first dict, list or class


def looks_like_pickle(path: Path, named_so: bool) -> bool:
    """Protocols 0 and 1 have no header, and plain text can pass for them, so there the name must agree."""
    try:
        with _open(path) as stream:
            head = stream.read(_HEAD_BYTES)
            if head.startswith(ZIP_MAGIC):
                return named_so or zip_prefix(zipfile.ZipFile(stream)) is not None
    except Exception:  # Damaged; reading it says how.
        return named_so
    if head[:1] == b"\x80":
        return head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05")
    return named_so and _OLD_PROTOCOL.match(head) is not None


def load_objects(path: Path, loading: Loading) -> Iterator[Any]:
    """Each object in the file: logs written with `pickle.dump` in a loop hold many."""
    with explained(), _open(path) as stream:
        if stream.peek(4).startswith(ZIP_MAGIC):
            yield load_zip(zipfile.ZipFile(stream), loading, MAX_UNPACKED_BYTES)
            return
        while stream.peek(1):
            content = loading.load(stream)
            is_legacy = type(content) is int and content == LEGACY_MAGIC
            yield load_legacy(stream, loading, MAX_UNPACKED_BYTES) if is_legacy else content


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except ImportError as error:
        raise FormatError(f"it needs the module {error.name}. Install it, or put it on PYTHONPATH.") from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise FormatError(f"it is damaged ({error}). Copy or log it again.") from None
    except Exception as error:  # A damaged pickle can raise anything.
        cut = isinstance(error, EOFError | zipfile.BadZipFile) or "truncated" in str(error)
        state = "is cut off" if cut else "is damaged or not a pickle"
        raise FormatError(f"it {state} ({type(error).__name__}: {error}). Copy or log it again.") from None


def _open(path: Path) -> io.BufferedReader:
    with path.open("rb") as file:
        head = file.read(8)
    if decompress := decompressor(head):
        return io.BufferedReader(_Limited(decompress(path)))
    return path.open("rb")


class _Limited(io.RawIOBase):
    """Refuses a read that would pass the limit, before it unpacks any of it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readinto(self, buffer: Any) -> int:
        if self._stream.tell() + len(buffer) > MAX_UNPACKED_BYTES:
            raise FormatError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB. Split or unpack it.")
        data = self._stream.read(min(len(buffer), 1 << 24))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._stream.close()
        super().close()
