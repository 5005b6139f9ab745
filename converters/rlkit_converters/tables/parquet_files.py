"""Parquet files, some rows at a time. The footer's sizes are checked before polars sees them."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rlkit_converters.limits import Budget
from rlkit_converters.tables.frames import explained
from rlkit_converters.tables.ipc import metadata_in
from rlkit_converters.tables.thrift import read_struct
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
            footer = read_struct(file.read(size))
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


def field_metadata(path: Path) -> dict[str, dict[str, str]]:
    """From the Arrow schema that pyarrow keeps in the footer."""
    schema = read_footer(path).metadata.get("ARROW:schema")
    return metadata_in(io.BytesIO(base64.b64decode(f"{schema}=="))) if schema else {}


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
