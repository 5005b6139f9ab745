"""Turning the objects in a trusted pickle into plain data, which is all that a dataset stores."""

import enum
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.pickles.objects import Unbuilt
from rlkit_data.episode.arrays import MAX_NESTING
from rlkit_data.errors import FormatError
from rlkit_data.store.irregular import storable


class Simplifier:
    """`kinds` collects the types that it replaced."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self._done: dict[int, tuple[Any, Any]] = {}  # Holds the original too, so that its id stays its own.

    def plain(self, value: Any, depth: int = 0) -> Any:
        if type(value) in (int, float, str, bool) or isinstance(value, np.generic):
            return value
        if isinstance(value, Unbuilt):
            return value
        if depth > MAX_NESTING:
            raise FormatError(f"it is nested more than {MAX_NESTING} deep, or contains itself.")
        if id(value) not in self._done:
            if not storable(value):
                self.kinds.add(f"{type(value).__module__}.{type(value).__qualname__}")
            self._done[id(value)] = value, self._convert(value, depth + 1)
        return self._done[id(value)][1]

    def _convert(self, value: Any, depth: int) -> Any:
        kind = type(value) if storable(value) else None
        if isinstance(value, enum.Enum):
            return self.plain(value.value, depth)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, Mapping):
            return (kind or dict)(
                (self._key(key, depth), self.plain(item, depth)) for key, item in value.items()
            )
        if isinstance(value, set | frozenset):
            return (kind or set)(self._key(item, depth) for item in value)
        if isinstance(value, list | tuple | deque):
            return (kind or list)(self.plain(item, depth) for item in value)
        if isinstance(value, np.ndarray) and kind and value.dtype == object:
            return np.fromiter((self.plain(cell, depth) for cell in value.flat), object).reshape(value.shape)
        if kind:
            return value
        if isinstance(value, np.ma.MaskedArray):
            return {"data": value.data, "mask": np.ma.getmaskarray(value)}
        if hasattr(value, "__array__") and not isinstance(value, type):
            return self.plain(np.asarray(value), depth)
        attributes = _attributes(value)
        return self.plain(attributes, depth) if attributes else str(value)

    def _key(self, key: Any, depth: int) -> Any:
        plain = self.plain(key, depth)
        try:
            hash(plain)
        except TypeError:
            return repr(key)
        return plain


def _attributes(value: Any) -> dict[str, Any]:
    if callable(value) or type(value).__module__.partition(".")[0] in ("pathlib", "uuid", "fractions"):
        return {}  # Their text says it all.
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    named = {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    return named | getattr(value, "__dict__", {})
