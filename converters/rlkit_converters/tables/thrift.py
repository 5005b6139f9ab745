"""Reading Thrift's compact protocol, in which Parquet writes its footer."""

import io
from typing import Any

from rlkit_data.episode.arrays import MAX_NESTING

_TRUE, _FALSE, _BYTE, _INTEGERS, _DOUBLE, _BINARY, _LISTS, _STRUCT = 1, 2, 3, (4, 5, 6), 7, 8, (9, 10), 12


def read_struct(data: bytes) -> dict[int, Any]:
    """A struct becomes a dict by field id. Raises ValueError if it is damaged."""
    return _Reader(data).value(_STRUCT, depth=0)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._stream, self._size = io.BytesIO(data), len(data)

    def value(self, kind: int, depth: int) -> Any:
        if kind in _INTEGERS:
            return (number := self._varint()) >> 1 ^ -(number & 1)
        if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY):
            return self._take(self._varint() if kind == _BINARY else 8 if kind == _DOUBLE else 1)
        if kind in _LISTS and depth < MAX_NESTING:
            count, inner = divmod(self._take(1)[0], 16)
            return [self.value(inner, depth + 1) for _ in range(self._varint() if count == 15 else count)]
        if kind != _STRUCT or depth >= MAX_NESTING:
            raise ValueError("its footer cannot be parsed")
        fields, number = {}, 0
        while head := self._take(1)[0]:
            step, inner = divmod(head, 16)
            number = number + step if step else self.value(_INTEGERS[0], depth)
            fields[number] = inner == _TRUE if inner in (_TRUE, _FALSE) else self.value(inner, depth + 1)
        return fields

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._take(1)[0]
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise ValueError("its footer cannot be parsed")

    def _take(self, size: int) -> bytes:
        if size > self._size or len(data := self._stream.read(size)) < size:
            raise ValueError("its footer ends early")
        return data
