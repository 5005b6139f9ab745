"""Parquet files, written a row group at a time. The same episodes give the same bytes."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from rlkit_data.export.formats import EXPORT_VERSION, MARK
from rlkit_data.export.tables import block_rows, episode_blocks, step_blocks
from rlkit_data.store.readable import DatasetLike


def write(dataset: DatasetLike, path: Path) -> list[str]:
    """A path that ends in .parquet gets the steps alone, which are all that `convert` needs."""

    def described(table: str) -> dict[str, str]:
        content = {"version": EXPORT_VERSION, "table": table, "schema": dataset.schema.to_json()}
        return {MARK: json.dumps(content)}

    if path.suffix.lower() != ".parquet":
        path.mkdir()
        _sink(dataset, episode_blocks(dataset), path / "episodes.parquet", described("episodes"))
        path /= "steps.parquet"
    _sink(dataset, step_blocks(dataset, records=True), path, described("steps"))
    return []


def write_steps(dataset: DatasetLike, path: str | os.PathLike[str], *, first_episode: int = 0) -> None:
    """One piece of the table `steps`, with the view's episodes numbered from `first_episode`."""
    _sink(dataset, step_blocks(dataset, first_episode=first_episode), Path(path))


def write_episodes(dataset: DatasetLike, path: str | os.PathLike[str], *, first_episode: int = 0) -> None:
    """One piece of the table `episodes`."""
    _sink(dataset, episode_blocks(dataset, first_episode=first_episode), Path(path))


def _sink(
    dataset: DatasetLike, blocks: Iterator[pl.DataFrame], path: Path, metadata: dict[str, str] | None = None
) -> None:
    failures: list[Exception] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from blocks
        except Exception as error:  # polars would keep only its text.
            failures.append(error)

    table = register_io_source(source, schema=next(blocks).schema)
    with path.open("wb") as file:
        try:
            table.sink_parquet(file, row_group_size=block_rows(dataset.schema), metadata=metadata)
        except pl.exceptions.ComputeError as error:
            if "os error" not in str(error):
                raise
            raise OSError(str(error)) from None
    if failures:
        raise failures[0]
