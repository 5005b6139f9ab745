"""An unpickler that builds data and runs nothing else.

NumPy's own constructors are not safe to expose: `ndarray` and a forged dtype both turn bytes into pointers.
So a pickle gets stand-ins, which pass on only what a real array would have written. Any other class
is a stand-in too, which only keeps the attributes of its instances and refuses to be called.
"""

import collections
import contextlib
import datetime
import gc
import io
import math
import pickle
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from rlkit_converters.reading.containers.pickles import objects, tensors

_make_scalar: Any = np.float64(0).__reduce__()[0]
_fill: Any = np.ndarray.__setstate__
_BYTE = np.dtype(np.uint8)


class Loading:
    """The loading of one file.

    Attributes:
        made_objects: whether anything may have been built that is not plain data.
        kept_objects: whether anything may be an `objects.Unbuilt`.
    """

    def __init__(self, trusted: bool) -> None:
        self.trusted, self.made_objects, self.kept_objects = trusted, False, False

    def load(self, stream: IO[bytes], persistent_load: Callable[[Any], Any] | None = None) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # It would walk all that has been loaded again and again, and find no garbage.
        try:
            return _Unpickler(stream, self, persistent_load).load()
        finally:
            if was_collecting:
                gc.enable()


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], loading: Loading, persistent: Callable[[Any], Any] | None) -> None:
        super().__init__(stream, encoding="latin1")  # latin1 keeps the bytes of Python 2 arrays.
        self._loading, self._persistent = loading, persistent

    def persistent_load(self, identifier: Any) -> Any:
        if self._persistent is None:
            raise pickle.UnpicklingError("it refers to data outside the file")
        return self._persistent(identifier)

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if full == "torch.storage._load_from_bytes":  # A tensor in a plain pickle.
            return partial(_nested_storage, Loading(self._loading.trusted))
        if (stand_in := tensors.stand_in(full)) is not None:
            return stand_in
        if full in _PLAIN_TYPES:
            return _PLAIN_TYPES[full]
        if full in objects.TENSOR_DICTS:
            return partial(objects.TENSOR_DICTS[full])
        if self._loading.trusted or full == "collections.defaultdict":
            with contextlib.suppress(ModuleNotFoundError, AttributeError):  # Its attributes may be enough.
                found = super().find_class(module, name)
                self._loading.made_objects |= not (full in _STAND_INS or full == "numpy.ndarray")
                return found
        if full == "numpy.ndarray":
            return None  # Arrays name it as their type, and never call it.
        if full in _STAND_INS:  # A pickle can set attributes on what it gets, so give a fresh one.
            return partial(_STAND_INS[full])
        self._loading.kept_objects = True
        return objects.stand_in(f"{module}.{name}", self._loading.trusted)


def _nested_storage(loading: Loading, data: bytes) -> Any:
    stream = io.BytesIO(data)
    if loading.load(stream) != tensors.LEGACY_MAGIC:
        raise pickle.UnpicklingError("a tensor's storage has no header")
    return tensors.load_legacy(stream, loading, len(data))


class _DType:
    def __init__(self, code: str, align: bool = False, copy: bool = True) -> None:
        if not isinstance(code, str):
            raise pickle.UnpicklingError("a dtype has no code")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        order, subarray, names, fields, itemsize = state[1:6]
        if subarray is not None:
            self.dtype = np.dtype((subarray[0].dtype, subarray[1]))
        elif names is not None:
            formats, offsets = [fields[n][0].dtype for n in names], [fields[n][1] for n in names]
            self.dtype = np.dtype(
                {"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize}
            )
        elif self.dtype.kind in "mM":
            unit, count = state[8][1][:2]
            unit = unit.decode() if isinstance(unit, bytes) else unit
            self.dtype = np.dtype(f"{order}{self.dtype.kind}8[{count}{unit}]")
        else:
            self.dtype = self.dtype.newbyteorder(order)


class _Array(np.ndarray):
    __slots__ = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, shape, stand_in, fortran, data = state
        dtype = stand_in.dtype
        if self.size or self.base is not None:
            raise pickle.UnpicklingError("an array is filled twice")
        if len(data) != math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize):
            raise pickle.UnpicklingError("an array's data does not fill its shape")
        _fill(self, (version, shape, dtype, fortran, data))


def _array(*_: Any) -> _Array:
    return _Array(0, _BYTE)


def _scalar(dtype: _DType, data: Any) -> Any:
    if dtype.dtype.hasobject:
        raise pickle.UnpicklingError("a scalar holds an object")
    return _make_scalar(dtype.dtype, data)


def _from_buffer(data: Any, dtype: _DType, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    cells = np.frombuffer(data, dtype.dtype)
    return cells.reshape(shape, order=order) if axes is None else cells.reshape(shape).transpose(axes)


def _bytes(kind: type, data: Any = b"", encoding: str = "latin1") -> Any:
    """Protocol 2 writes bytes as text. A number here would be a size to allocate."""
    return kind(data.encode("latin1") if isinstance(data, str) else memoryview(data))


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _DType,
    "numpy.core.multiarray._reconstruct": _array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": partial(_bytes, bytes),
    "builtins.bytes": partial(_bytes, bytes),
    "builtins.bytearray": partial(_bytes, bytearray),
    "copyreg._reconstructor": objects.reconstructed,
    "copy_reg._reconstructor": objects.reconstructed,
}
_PLAIN_TYPES = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (
        *(int, float, complex, list, dict, set, frozenset, collections.OrderedDict, collections.deque),
        *(datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone),
    )
} | {"builtins.long": int}
