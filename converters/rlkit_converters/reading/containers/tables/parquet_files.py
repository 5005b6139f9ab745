"""Parquet files, some rows at a time. The footer's sizes are checked before polars sees them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from rlkit_converters.reading.containers.tables.frames import explained
from rlkit_converters.reading.containers.tables.ipc import decoded, metadata_in, parsing
from rlkit_converters.reading.limits import Budget
from rlkit_data.errors import FormatError

_FRAME_BYTES = 32 << 20
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "INT96": 12, "FLOAT": 4, "DOUBLE": 8}
_TEXT_BYTES = 16  # For each value; text also counts by its pages.


@dataclass(frozen=True)
class Footer:
    """`groups` has the rows, and the bytes in memory, of each row group."""

    groups: list[tuple[int, int]]
    metadata: dict[str, str]


def read_footer(path: Path) -> Footer:
    budget = Budget(path.stat().st_size)
    with _opened(path) as file:
        footer = file.metadata
        groups = [_group(footer.row_group(number), budget) for number in range(footer.num_row_groups)]
    if sum(rows for rows, _ in groups) != footer.num_rows:
        raise FormatError(
            f"it claims {footer.num_rows:,} rows, which its row groups do not hold. Save it again."
        )
    return Footer(groups, decoded(footer.metadata))


def column_names(path: Path) -> list[str]:
    with explained():
        return _scan(path).collect_schema().names()


def field_metadata(path: Path) -> dict[str, dict[str, str]]:
    with _opened(path) as file:
        return metadata_in(file.schema_arrow)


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


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file, parsing("Parquet"):
        yield pq.ParquetFile(file)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _group(group: pq.RowGroupMetaData, budget: Budget) -> tuple[int, int]:
    rows, size = group.num_rows, 0
    for column in map(group.column, range(group.num_columns)):
        if column.file_path or not 0 <= column.total_compressed_size <= budget.stored:
            raise FormatError("a column claims to lie outside the file. Copy or save it again.")
        if not 0 <= rows <= column.num_values:
            raise FormatError(f"a row group claims {rows:,} rows, more than it has values. Save it again.")
        value_bytes = _VALUE_BYTES.get(column.physical_type, _TEXT_BYTES)
        size += max(column.num_values * value_bytes, abs(column.total_uncompressed_size))
    budget.check_total(f"a row group of {rows:,} rows", max(size, rows))
    budget.check_piece("a row", size // max(rows, 1))
    return rows, size
