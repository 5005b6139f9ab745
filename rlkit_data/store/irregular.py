"""Nested Python values to bytes and back, with their types and without pickle.

Values are stored by column: a list of dicts becomes one column for each key, a list of tuples one for each
position. So the work is done by C loops over whole columns, and like values lie together and compress well.
docs/format.md gives the grammar.
"""

import datetime as dt
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, islice, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from rlkit_data.episode.arrays import MAX_NESTING
from rlkit_data.errors import FormatError

MAX_VALUES = 50_000_000
MAX_BYTES = 2**32
_WIDEST_ROW = 16  # Longer tuples are more likely sequences than records.

# Each tag is one byte of the format.
_FIXED: dict[bytes, tuple[type, str]] = {b"?": (bool, "?"), b"f": (float, "<f8"), b"c": (complex, "<c16")}
_SEQUENCES: dict[bytes, type] = {b"l": list, b"t": tuple, b"e": set, b"z": frozenset, b"q": deque}
_DICTS: dict[bytes, type] = {b"d": dict, b"o": OrderedDict}
_TEXTS: dict[bytes, tuple[type, Callable[[Any], bytes], Callable[[bytes], Any]]] = {
    b"s": (str, lambda s: s.encode(errors="surrogatepass"), lambda b: b.decode(errors="surrogatepass")),
    b"S": (np.str_, str.encode, lambda b: np.str_(b.decode())),
    b"b": (bytes, bytes, bytes),
    b"B": (np.bytes_, bytes, np.bytes_),
    b"y": (bytearray, bytes, bytearray),
    b"I": (int, lambda n: hex(n).encode(), lambda b: int(b, 16)),
    b"D": (dt.date, lambda d: d.isoformat().encode(), lambda b: dt.date.fromisoformat(b.decode())),
    b"M": (dt.datetime, lambda d: d.isoformat().encode(), lambda b: dt.datetime.fromisoformat(b.decode())),
}
_TAGS = (
    {kind: tag for tag, (kind, *_) in (_FIXED | _TEXTS).items()}
    | {kind: tag for tag, kind in (_SEQUENCES | _DICTS).items()}
    | {type(None): b"n", np.ndarray: b"a"}
)


def storable(value: Any) -> bool:
    """Whether the codec knows this value's own type, whatever it may contain."""
    return _tag(value) is not None


def _tag(value: Any) -> bytes | None:
    if type(value) not in _TAGS and isinstance(value, np.ndarray):  # Such as a memmap; a mask would be lost.
        return None if hasattr(value, "mask") else b"a"
    return _TAGS.get(type(value), b"g" if isinstance(value, np.generic) else None)


def encode(value: Any, max_values: int = MAX_VALUES) -> bytes:
    """Raises FormatError for a type that cannot be stored, and past the limits of size and nesting."""
    encoder = _Encoder(max_values)
    encoder.column([value], depth=0)
    return b"".join(encoder.parts)


def decode(data: bytes) -> Any:
    """The inverse of `encode`. It builds plain data only, whatever the bytes say."""
    try:
        return _Decoder(data).column(1)[0]
    except (ValueError, TypeError, KeyError, IndexError, StopIteration, RecursionError) as error:
        raise FormatError(f"an irregular value cannot be decoded ({error!r})") from None


class _Encoder:
    def __init__(self, max_values: int) -> None:
        self.parts: list[bytes] = []
        self.values_left, self.bytes_left = max_values, MAX_BYTES

    def column(self, values: Sequence[Any], depth: int) -> None:
        if not values:
            return
        if depth > MAX_NESTING:
            raise FormatError(f"it is nested more than {MAX_NESTING} deep, or contains itself")
        kind = type(values[0])
        if len(set(map(type, values))) > 1:
            return self.union(values, list(map(type, values)), depth)
        if (tag := _tag(values[0])) is None:
            raise FormatError(f"it holds a {kind.__module__}.{kind.__qualname__}, which is not plain data")
        if tag in b"ag" and len(set(map(attrgetter("dtype"), values))) > 1:
            return self.union(values, [value.dtype for value in values], depth)
        if kind is int and min(values) >= -(2**63) and max(values) < 2**63:
            self.parts.append(b"i")
            self.integers(values)
        elif kind is tuple and len(set(map(len, values))) == 1 and len(values[0]) <= _WIDEST_ROW:
            self.parts += [b"r", bytes([len(values[0])])]
            self.fields(values, depth)
        elif tag in _DICTS and _same_text_keys(values):
            self.parts += [b"k", tag]
            self.column([list(values[0])], depth)
            self.fields([value.values() for value in values], depth)
        else:
            self.parts.append(tag)
            self.body(tag, values, depth)

    def body(self, tag: bytes, values: Sequence[Any], depth: int) -> None:
        if tag in _FIXED:
            self.parts.append(np.array(values, _FIXED[tag][1]).tobytes())
        elif tag in _TEXTS:
            self.spend(size=sum(map(len, values)) if tag in b"sSbBy" else 0)
            texts = list(map(_TEXTS[tag][1], values))
            self.integers(list(map(len, texts)))
            self.parts.append(b"".join(texts))
        elif tag in _SEQUENCES or tag in _DICTS:
            self.spend(values=sum(map(len, values)))
            self.integers(list(map(len, values)))
            ordered = [sorted(value, key=repr) for value in values] if tag in b"ez" else values
            self.column(list(chain.from_iterable(ordered)), depth + 1)
            if tag in _DICTS:
                self.column([item for value in values for item in value.values()], depth + 1)
        elif tag in b"ag":
            self.arrays(tag, values, depth)

    def arrays(self, tag: bytes, values: Sequence[Any], depth: int) -> None:
        dtype = values[0].dtype
        if (dtype.hasobject and dtype.kind != "O") or dtype.itemsize == 0:
            raise FormatError(f"it holds an array of {dtype}, which is not plain data")
        self.column([np.lib.format.dtype_to_descr(dtype)], depth)
        if tag == b"g":
            self.parts.append(np.array(values, dtype).tobytes())
            return
        shapes = [value.shape for value in values]
        self.column(shapes, depth)
        cells = sum(value.size for value in values)
        self.spend(values=cells if dtype.hasobject else 0, size=cells * dtype.itemsize)
        if dtype.hasobject:
            self.column([cell for value in values for cell in value.flat], depth + 1)
        else:
            self.cells(b"".join([value.tobytes() for value in values]), math.prod(shapes[0]), dtype.itemsize)

    def cells(self, data: bytes, period: int, itemsize: int) -> None:
        """Raw, or only the cells that differ from the one `period` before, as boards change slowly."""
        if itemsize in (1, 2, 4, 8) and 0 < period * itemsize < len(data):
            cells = np.frombuffer(data, f"u{itemsize}")
            changed = np.flatnonzero(cells[period:] != cells[:-period])
            if 8 * len(changed) < len(cells) - period:
                self.parts += [b"\1", data[: period * itemsize]]
                self.integers([len(changed)])
                self.integers(np.diff(changed // period, prepend=0).tolist())
                self.integers((changed % period).tolist())
                self.parts.append((cells[period + changed] ^ cells[changed]).tobytes())
                return
        self.parts += [b"\0", data]

    def fields(self, rows: Sequence[Any], depth: int) -> None:
        self.spend(values=len(rows) * len(rows[0]) + 100 * len(rows[0]))  # A column costs as 100 values do.
        for column in zip(*rows, strict=True):
            self.column(column, depth + 1)

    def union(self, values: Sequence[Any], kinds: list[Any], depth: int) -> None:
        groups: dict[Any, list[Any]] = {}
        for kind, value in zip(kinds, values, strict=True):
            groups.setdefault(kind, []).append(value)
        numbers = {kind: number for number, kind in enumerate(groups)}
        self.parts.append(b"u")
        self.integers([numbers[kind] for kind in kinds])
        for group in groups.values():
            self.column(group, depth)

    def integers(self, values: Sequence[int]) -> None:
        reach = max(max(values, default=0), ~min(values, default=0))
        width = next(width for width in (1, 2, 4, 8) if reach < 1 << (8 * width - 1))
        self.parts += [bytes([width]), np.array(values, f"<i{width}").tobytes()]

    def spend(self, values: int = 0, size: int = 0) -> None:
        self.values_left -= values
        self.bytes_left -= size
        if self.values_left < 0 or self.bytes_left < 0:
            raise FormatError(f"it holds more than {MAX_VALUES:,} values or {MAX_BYTES >> 30} GiB")


def _same_text_keys(dicts: Sequence[dict[Any, Any]]) -> bool:
    keys = list(dicts[0])
    if len(dicts) == 1 and len(keys) > _WIDEST_ROW:  # A lookup table, not a record.
        return False
    return all(list(other) == keys for other in dicts) and set(map(type, chain.from_iterable(dicts))) <= {str}


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def column(self, count: int) -> list[Any]:
        if not 0 <= count <= 8 * MAX_VALUES:
            raise ValueError(f"a column of {count} values")
        if count == 0:
            return []
        tag = self.take(1)
        if tag == b"n":
            return [None] * count
        if tag == b"i":
            return self.integers(count)
        if tag in _FIXED:
            return self.array(np.dtype(_FIXED[tag][1]), count).tolist()
        if tag in _TEXTS:
            return [_TEXTS[tag][2](self.take(size)) for size in self.integers(count)]
        if tag == b"r":
            return self.rows(self.take(1)[0], count)
        if tag == b"k":
            kind, keys = _DICTS[self.take(1)], self.column(1)[0]
            return [kind(zip(keys, row, strict=True)) for row in self.rows(len(keys), count)]
        if tag == b"u":
            numbers = self.integers(count)
            groups = [iter(self.column(size)) for size in np.bincount(numbers).tolist()]
            return [next(groups[number]) for number in numbers]
        if tag in b"ag":
            return self.arrays(tag, count)
        kind, sizes = (_SEQUENCES | _DICTS)[tag], self.integers(count)
        items: Any = iter(self.column(sum(sizes)))
        if tag in _DICTS:
            items = zip(items, self.column(sum(sizes)), strict=True)
        return [kind(islice(items, size)) for size in sizes]

    def rows(self, width: int, count: int) -> list[tuple[Any, ...]]:
        return list(zip(*[self.column(count) for _ in range(width)], strict=True)) if width else [()] * count

    def arrays(self, tag: bytes, count: int) -> list[Any]:
        dtype = np.lib.format.descr_to_dtype(self.column(1)[0])
        if tag == b"g":
            return list(self.array(dtype, count).copy())
        shapes = self.column(count)
        ends = [0, *accumulate(map(math.prod, shapes))]
        if dtype.kind == "O":
            cells = np.fromiter(self.column(ends[-1]), object)
        else:
            cells = self.cells(dtype, ends[-1], period=ends[1])
        return [cells[a:b].reshape(shape) for (a, b), shape in zip(pairwise(ends), shapes, strict=True)]

    def cells(self, dtype: np.dtype, count: int, period: int) -> np.ndarray:
        if self.take(1) == b"\0":
            return self.array(dtype, count).copy()
        if dtype.hasobject or count * dtype.itemsize > MAX_BYTES:
            raise ValueError(f"{count} cells of {dtype}")
        bits = np.dtype(f"u{dtype.itemsize}")
        first, (changes,) = self.array(bits, period), self.integers(1)
        rows, columns = (
            1 + np.cumsum(self.integers(changes), dtype=int),
            np.array(self.integers(changes), int),
        )
        # A change is stored as the XOR with the cell's last value, so one running XOR gives every row.
        steps = np.zeros((-(-count // period), period), bits)
        steps[0], steps[rows, columns] = first, self.array(bits, changes)
        return np.bitwise_xor.accumulate(steps, out=steps).ravel()[:count].view(dtype)

    def integers(self, count: int) -> list[int]:
        return self.array(np.dtype(f"<i{self.take(1)[0]}"), count).tolist()

    def array(self, dtype: np.dtype, count: int) -> np.ndarray:
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.position:
            raise ValueError("the data ends early")
        self.position += size
        return self.data[self.position - size : self.position]
