"""The table of steps that `export --to parquet` writes, read back to the same episodes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rlkit_converters.reading.containers.tables.frames import as_steps, explained
from rlkit_converters.reading.containers.tables.parquet_files import column_names, read_frames
from rlkit_converters.reading.exports import reading_mark, restore
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.records import Items, read_each
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode
from rlkit_data.errors import FormatError
from rlkit_data.export import typed_json
from rlkit_data.export.tables import record_column
from rlkit_schemas import FieldSpec, Schema
from rlkit_schemas.fields import flatten, nest, root


def exported_schema(path: Path, mark: Mapping[str, Any]) -> Schema | None:
    """None if columns were added or removed since, which makes it a table like any other."""
    with reading_mark():
        schema = Schema.from_json(mark["schema"])
    expected = {"episode", "step", record_column(schema.fields), *map(root, schema.fields)}
    return schema if set(column_names(path)) == expected else None


def read_exported(path: Path, schema: Schema, options: ReadOptions) -> Items:
    record = record_column(schema.fields)

    def read(rows: pl.DataFrame) -> Iterator[Episode | Note]:
        if rows[record][-1] is None or rows["step"].to_list() != list(range(rows.height)):
            raise FormatError("its rows were filtered or sorted after the export. Export a view instead.")
        mark, fields = typed_json.loads(rows[record][-1]), {}
        with reading_mark(), explained():
            columns = flatten({column.name: _members(column) for column in rows})
            for name, spec in schema.fields.items():
                if columns[name].null_count() < rows.height:
                    fields[name] = _steps(columns[name], spec, mark["containers"].get(name, []))
        return restore(nest(fields), mark, schema, options.renames)

    yield from read_each(path, enumerate(_episodes(path)), read)


def _episodes(path: Path) -> Iterator[pl.DataFrame]:
    budget = Budget(path.stat().st_size)
    parts: list[pl.DataFrame] = []
    for frame in read_frames(path):
        lengths = frame["episode"].rle().struct["len"]
        for run in map(frame.slice, lengths.cum_sum() - lengths, lengths):
            if parts and parts[0]["episode"][0] != run["episode"][0]:
                yield pl.concat(parts)
                parts = []
            parts.append(run)
            budget.check_total("an episode", int(sum(part.estimated_size() for part in parts)))
    if parts:
        yield pl.concat(parts)


def _members(column: pl.Series) -> Any:
    is_struct = isinstance(column.dtype, pl.Struct)
    return {part.name: _members(part) for part in column.struct.unnest()} if is_struct else column


def _steps(column: pl.Series, spec: FieldSpec, container: Any) -> Any:
    """`container` is an empty example of what held an irregular field's steps."""
    if not spec.irregular:
        steps = as_steps(column)
        return np.ascontiguousarray(steps).view(spec.dtype)[..., 0] if "complex" in spec.dtype else steps
    steps = list(map(typed_json.loads, column))
    if not isinstance(container, np.ndarray):
        return tuple(steps) if isinstance(container, tuple) else steps
    Budget(int(column.estimated_size())).check_piece("a field", container.itemsize * len(steps))
    return np.stack(steps) if container.ndim > 1 else np.fromiter(steps, container.dtype, len(steps))
