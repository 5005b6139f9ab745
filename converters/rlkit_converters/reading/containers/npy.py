"""The arrays in .npy and .npz files, read by slices of rows so that none has to fit in memory."""

import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.containers import pickles
from rlkit_converters.reading.containers.files import starts_with
from rlkit_converters.reading.limits import Budget
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC

MAGIC = b"\x93NUMPY"

_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
_READ_BYTES = 1 << 20


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except Exception as error:  # Each decompressor, and the parser of headers, has errors of its own.
        raise FormatError(f"it is cut off or damaged ({error}). Copy or save it again.") from None


class Member:
    """Only the header is read at first. Reading forwards is fast; going back in a packed one starts again."""

    def __init__(self, name: str, stream: Any, size: int, budget: Budget) -> None:
        self._name, self._stream, self._size, self._budget = f"'{name}'", stream, size, budget
        with explained(), warnings.catch_warnings(action="ignore"):
            major, _ = np.lib.format.read_magic(stream)
            if major > 1 and int.from_bytes(stream.peek(4)[:4], "little") > 1 << 16:
                raise ValueError(f"{self._name} claims a header of over 64 kB")
            self.shape, self._by_column, self.dtype = _HEADER_READERS[min(major, 2)](stream)
            self._start = stream.tell()
        self._whole: np.ndarray | None = None
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        what = f"{self._name} {list(self.shape)}"
        budget.check_total(what, max(self.nbytes, size, *map(abs, self.shape)))
        if min(self.shape, default=0) < 0 or (not self.is_pickled and self.nbytes > size - self._start):
            raise FormatError(f"{what} claims more values than the file holds. Copy or save it again.")

    @property
    def is_pickled(self) -> bool:
        return self.dtype.hasobject

    def __getitem__(self, rows: slice | tuple[()]) -> Any:
        if isinstance(rows, slice) and not self._by_column:
            start, stop, _ = rows.indices(self.shape[0])
            return self._read(
                start * self.nbytes // max(self.shape[0], 1), (max(stop - start, 0), *self.shape[1:])
            )
        if self._whole is None:
            self._whole = self._read(0, self.shape[::-1]).T if self._by_column else self._read(0, self.shape)
        return self._whole[rows]

    def _read(self, offset: int, shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape) * self.dtype.itemsize
        self._budget.check_piece(self._name, size)
        data = bytearray()
        with explained():
            self._stream.seek(self._start + offset)
            while len(data) < size:
                if not (part := self._stream.read(min(_READ_BYTES, size - len(data)))):
                    raise EOFError(f"{self._name} ends early")
                data += part
            return np.frombuffer(data, self.dtype).reshape(shape)

    def verify(self) -> None:
        """Read to the end, where zip keeps its checksum, so that no episode of a damaged array lands."""
        with explained():
            while self._stream.read(_READ_BYTES):
                pass

    def unpickled(self, trusted: bool) -> Any:
        """An array of objects is a pickle, and is read with the care of any other."""
        with explained():
            self._stream.seek(self._start)
            self._budget.check_piece(self._name, self._size)
        array = pickles.load_one(self._stream, trusted)
        return array.item() if getattr(array, "shape", None) == () else array


def array_names(path: Path) -> list[str]:
    """Nothing unless it is a sound .npz file."""
    if not starts_with(path, ZIP_MAGIC):
        return []
    try:
        with explained(), zipfile.ZipFile(path) as archive:
            return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    except FormatError:
        return []


@contextmanager
def open_npz(path: Path, renames: Mapping[str, str]) -> Iterator[dict[str, Member]]:
    """By name, without those that `renames` drops."""
    budget, members = Budget(path.stat().st_size), {}
    with explained():
        archive = zipfile.ZipFile(path)
    with archive:
        entries = {e.filename[:-4]: e for e in archive.infolist() if e.filename.endswith(".npy")}
        budget.check_total("the archive", sum(entry.file_size for entry in entries.values()))
        for name, entry in entries.items():
            if renames.get(name) == "":
                continue
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others are unbounded.
                raise FormatError(f"'{name}' is not packed as NumPy packs. Use numpy.savez_compressed.")
            with explained():
                stream: Any = archive.open(entry)
            stream.MAX_SEEK_READ = _READ_BYTES  # A seek unpacks what it passes, this much at a time.
            members[name] = Member(name, stream, entry.file_size, budget)
        yield members
