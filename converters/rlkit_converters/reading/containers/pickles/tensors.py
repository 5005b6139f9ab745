"""Files from `torch.save`, read without torch. Tensors from any device become NumPy arrays."""

import math
import pickle
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any, Literal, Protocol

import numpy as np

from rlkit_data.errors import FormatError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_MOST_EXPANDED_BYTES = 4 << 30  # A tensor with stride 0 can claim any size.

_STORAGES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_DTYPES = {
    **{
        f"torch{device}.{name}Storage": dtype for name, dtype in _STORAGES.items() for device in ("", ".cuda")
    },
    **{f"torch.{dtype}": dtype for dtype in (*_STORAGES.values(), "uint16", "uint32", "uint64")},
    "torch.storage.UntypedStorage": "uint8",
}


class Loader(Protocol):
    def load(self, stream: IO[bytes], persistent_load: Callable[[Any], Any] | None = None) -> Any: ...


def stand_in(name: str) -> Any:
    """What a pickle gets for one of torch's names, or None. A dtype or storage class is its NumPy name."""
    return partial(_FUNCTIONS[name]) if name in _FUNCTIONS else _DTYPES.get(name)


def zip_prefix(archive: zipfile.ZipFile) -> str | None:
    """The folder inside an archive from `torch.save`, or None if it is another kind of archive."""
    pickles = [name for name in archive.namelist() if name.endswith("/data.pkl") and name.count("/") == 1]
    return pickles[0].removesuffix("data.pkl") if pickles else None


def load_zip(archive: zipfile.ZipFile, loading: Loader, most_bytes: int) -> Any:
    if (prefix := zip_prefix(archive)) is None:
        raise FormatError("it is a zip archive, but not one from torch.save. Unpack it first.")
    if sum(member.file_size for member in archive.infolist()) > most_bytes:
        raise FormatError(f"it unpacks to more than {most_bytes >> 30} GiB. Split it.")
    big_endian = f"{prefix}byteorder" in archive.namelist() and archive.read(f"{prefix}byteorder") == b"big"
    storages = _Storages(most_bytes, ">" if big_endian else "<")
    with archive.open(f"{prefix}data.pkl") as stream:
        content = loading.load(stream, storages.request)
    for key in list(storages.empty):
        with archive.open(f"{prefix}data/{key}") as stream:
            storages.fill(key, stream)
    return content


def load_legacy(stream: IO[bytes], loading: Loader, most_bytes: int) -> Any:
    """What follows the magic number: two more headers, the object, its storages' keys, and their bytes."""
    loading.load(stream), loading.load(stream)
    storages = _Storages(most_bytes, "<")
    content = loading.load(stream, storages.request)
    for key in loading.load(stream):
        stream.read(8)  # the number of cells, again
        storages.fill(key, stream)
    if storages.empty:
        raise pickle.UnpicklingError("a tensor has no data")
    return content


class _Storages:
    """Storages are handed out empty, as their bytes come after the pickle that makes views of them."""

    def __init__(self, most_bytes: int, byte_order: Literal["<", ">"]) -> None:
        self._bytes_left, self._byte_order = most_bytes, byte_order
        self._cells: dict[str, np.ndarray] = {}
        self.empty: dict[str, np.dtype] = {}  # the stored dtype of those not yet filled

    def request(self, identifier: tuple[Any, ...]) -> np.ndarray:
        _, dtype, key, _device, count, *view = identifier
        if dtype not in _STORAGES.values():
            raise pickle.UnpicklingError("a tensor has an unknown dtype")
        if key not in self._cells:
            self.empty[key] = np.dtype("u2" if dtype == "bfloat16" else dtype).newbyteorder(self._byte_order)
            self._bytes_left -= count * self.empty[key].itemsize
            if self._bytes_left < 0:
                raise pickle.UnpicklingError("its tensors claim more bytes than it can hold")
            self._cells[key] = np.empty(count, "float32" if dtype == "bfloat16" else dtype)
        offset, count = view[0][1:] if view and view[0] else (0, count)
        return self._cells[key][offset : offset + count]

    def fill(self, key: str, stream: IO[bytes]) -> None:
        cells, stored = self._cells[key], self.empty.pop(key)
        data = stream.read(len(cells) * stored.itemsize)
        if len(data) < len(cells) * stored.itemsize:
            raise EOFError("a tensor ends early")
        values = np.frombuffer(data, stored)
        is_bfloat16 = stored.itemsize != cells.itemsize  # It is the upper half of a float32.
        cells[:] = (values.astype(np.uint32) << 16).view(np.float32) if is_bfloat16 else values


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *rest: Any) -> np.ndarray:
    if type(storage) is not np.ndarray or storage.dtype.hasobject:
        raise pickle.UnpicklingError("a tensor has no storage")
    if len(rest) > 2 and isinstance(rest[2], dict) and any(rest[2].values()):
        raise FormatError("it holds a lazily negated or conjugated tensor. Save `tensor.clone()`.")
    size = storage.itemsize
    if math.prod(shape) * size > max(storage.nbytes, _MOST_EXPANDED_BYTES):
        raise pickle.UnpicklingError("a tensor is far larger than its data")
    if 0 in shape:
        return np.empty(shape, storage.dtype)
    # The constructor checks that every cell lies inside the storage.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


def _tensor_with_dtype(
    storage: np.ndarray, offset: int, shape: Any, strides: Any, _grad: Any, _hooks: Any, dtype: str, *_: Any
) -> np.ndarray:
    return _tensor(storage.view(np.dtype(_DTYPES[f"torch.{dtype}"])), offset, shape, strides)


_FUNCTIONS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_with_dtype,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.Size": tuple,
    "torch.device": lambda *parts: ":".join(map(str, parts)),
}
