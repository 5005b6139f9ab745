"""The arrays in a .npz file, read by slices of rows so that none has to fit in memory."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from rlkit_converters.reading.limits import Budget
from rlkit_data.errors import FormatError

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
    """Only the header is read at first. Reading forwards is fast; going back starts again."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, budget: Budget) -> None:
        self._name, self._budget = f"'{entry.filename.removesuffix('.npy')}'", budget
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others unpack unbounded.
            raise FormatError(f"{self._name} is not packed as NumPy packs. Use numpy.savez_compressed.")
        with explained(), warnings.catch_warnings(action="ignore"):
            self._stream = cast(zipfile.ZipExtFile, archive.open(entry))
            major, _ = np.lib.format.read_magic(self._stream)
            if major > 1 and int.from_bytes(self._stream.peek(4)[:4], "little") > 1 << 16:
                raise ValueError(f"{self._name} claims a header of over 64 kB")
            self.shape, self._by_column, self.dtype = _HEADER_READERS[min(major, 2)](self._stream)
            self._start = self._stream.tell()
        self._whole: np.ndarray | None = None
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        what = f"{self._name} {list(self.shape)}"
        budget.check_total(what, max(self.nbytes, entry.file_size, *map(abs, self.shape)))
        if min(self.shape, default=0) < 0 or (
            not self.is_pickled and self.nbytes > entry.file_size - self._start
        ):
            raise FormatError(f"{what} claims more values than the file holds. Copy or save it again.")

    @property
    def is_pickled(self) -> bool:
        return self.dtype.hasobject

    def __getitem__(self, rows: slice | tuple[()]) -> Any:
        if isinstance(rows, slice) and not self._by_column:
            start, stop, _ = rows.indices(self.shape[0])
            return self._read(start * self.nbytes // max(self.shape[0], 1), (stop - start, *self.shape[1:]))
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
