"""Parquet files, some rows at a time. The footer's sizes are checked before polars sees them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rlkit_converters.limits import Budget
from rlkit_converters.tables.frames import explained
from rlkit_data.arrays import MAX_NESTING
from rlkit_data.errors import FormatError

_FRAME_BYTES = 32 << 20
_VALUE_BYTES = (1, 4, 8, 12, 4, 8, 16, 16)  # By physical type; text also counts by its pages.


@dataclass(frozen=True)
class Footer:
    """`groups` has the rows, and the bytes in memory, of each row group."""

    groups: list[tuple[int, int]]
    metadata: dict[str, str]


def read_footer(path: Path) -> Footer:
    """The numbers in brackets are field ids of parquet.thrift."""
    budget = Budget(path.stat().st_size)
    try:
        with path.open("rb") as file:
            file.seek(max(budget.stored - 8, 0))
            size, magic = int.from_bytes(file.read(4), "little"), file.read(4)
            if magic != b"PAR1" or size > budget.stored - 12:
                raise ValueError("it has no footer")
            file.seek(budget.stored - 8 - size)
            footer = _Thrift(file.read(size)).value(_STRUCT, depth=0)
        groups = [_group(group, budget) for group in footer[4]]
        if sum(rows for rows, _ in groups) != footer[3]:
            raise FormatError(
                f"it claims {footer[3]:,} rows, which its row groups do not hold. Save it again."
            )
        return Footer(groups, {pair[1].decode(): pair.get(2, b"").decode() for pair in footer.get(5, ())})
    except FormatError:
        raise
    except (ValueError, KeyError, IndexError, TypeError, AttributeError) as error:
        raise FormatError(
            f"its Parquet data is cut off or damaged ({error}). Copy or save it again."
        ) from None


def column_names(path: Path) -> list[str]:
    with explained():
        return _scan(path).collect_schema().names()


def read_frames(path: Path) -> Iterator[pl.DataFrame]:
    """Small row groups are read together, and a large one in parts."""
    start = rows = size = 0
    groups = read_footer(path).groups
    for number, group in enumerate(groups, start=1):
        rows, size = rows + group[0], size + group[1]
        if rows and (2 * size >= _FRAME_BYTES or number == len(groups)):
            step = -(-rows // max(size // _FRAME_BYTES, 1))
            for offset in range(start, start + rows, step):
                with explained():
                    frame = _scan(path).slice(offset, min(step, start + rows - offset)).collect()
                yield frame
            start, rows, size = start + rows, 0, 0


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _group(group: dict[int, Any], budget: Budget) -> tuple[int, int]:
    rows, size = group[3], 0
    for chunk in group[1]:
        column = chunk[3]
        if 1 in chunk or not 0 <= column[7] <= budget.stored:
            raise FormatError("a column claims to lie outside the file. Copy or save it again.")
        if not 0 <= rows <= column[5]:
            raise FormatError(f"a row group claims {rows:,} rows, more than it has values. Save it again.")
        size += max(column[5] * _VALUE_BYTES[column[1]], abs(column[6]))
    budget.check_total(f"a row group of {rows:,} rows", max(size, rows))
    budget.check_piece("a row", size // max(rows, 1))
    return rows, size


_TRUE, _FALSE, _BYTE, _INTEGERS, _DOUBLE, _BINARY, _LISTS, _STRUCT = 1, 2, 3, (4, 5, 6), 7, 8, (9, 10), 12


class _Thrift:
    """Thrift's compact protocol, as far as footers use it. A struct becomes a dict by field id."""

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
