"""A table as a `datasets.Dataset`."""

import hashlib
import json
from pathlib import Path
from typing import Any

import polars as pl

from rlkit_data.errors import RlkitError, require
from rlkit_data.export.formats import EXPORT_VERSION
from rlkit_data.export.tables import episode_blocks, step_blocks
from rlkit_data.store.readable import DatasetLike
from rlkit_data.system.atomic import atomic_output


def to_hf(dataset: DatasetLike, table: str) -> Any:
    """Written once into the cache of `datasets`, and mapped from there like any other of its datasets."""
    if table not in ("steps", "episodes"):
        raise RlkitError(f"There is no table '{table}'. Choose from: steps, episodes.")
    import pyarrow as pa  # Slow to import.

    datasets = require("datasets", "hub")
    identity = json.dumps([EXPORT_VERSION, dataset.checksum, dataset.schema.to_json(), table])
    folder = Path(
        datasets.config.HF_DATASETS_CACHE, "rlkit_data", hashlib.sha256(identity.encode()).hexdigest()
    )
    path = folder / f"{table}.arrow"
    if not path.exists():
        blocks = step_blocks(dataset) if table == "steps" else episode_blocks(dataset)
        tables = (block.to_arrow(compat_level=pl.CompatLevel.oldest()) for block in blocks)
        with (
            atomic_output(path, overwrite=True) as draft,
            pa.ipc.new_stream(str(draft), next(tables).schema) as writer,
        ):
            for block in tables:
                writer.write_table(block)
    return datasets.Dataset.from_file(str(path))
