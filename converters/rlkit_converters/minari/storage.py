"""Minari's two layouts: one HDF5 file with a group for each episode, or a folder with a table for each."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.containers import hdf5
from rlkit_converters.reading.containers.files import read_json
from rlkit_converters.reading.limits import Budget
from rlkit_data.episode.arrays import step_count
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten, nest

MAIN_FILE = "main_data.hdf5"
STEP_KEYS = ("actions", "rewards", "terminations", "truncations")


@dataclass(frozen=True)
class Stored:
    """One episode, with T actions. `budget` is that of the file it came from."""

    record: Mapping[str, Any]
    metadata: Mapping[str, Any]
    budget: Budget


Loader = Callable[[], Stored]


@contextmanager
def stored_episodes(data: Path) -> Iterator[tuple[dict[str, Any], dict[str, Loader]]]:
    """What the storage says of the dataset, and its episodes by name, in order."""
    main = data / MAIN_FILE if data.is_dir() else data
    if main.is_file():
        with hdf5.open_hdf5(main) as root:
            names = _numbered(root.names(), "episode_")
            yield root.attributes, {name: partial(_from_hdf5, root, name) for name in names}
    else:
        names = _numbered((folder.name for folder in data.iterdir()), "")
        if not names:
            raise FormatError(f"it has neither {MAIN_FILE} nor a folder for each episode. Download it again.")
        yield {}, {name: partial(_from_tables, data / name) for name in names}


def _numbered(names: Iterable[str], prefix: str) -> list[str]:
    return sorted((n for n in names if re.fullmatch(f"{prefix}[0-9]+", n)), key=lambda n: (len(n), n))


def _from_hdf5(root: hdf5.Group, name: str) -> Stored:
    group = root.group(name)
    attributes = group.attributes
    try:
        attributes = nest(attributes)  # Such as options/level.
    except (TypeError, AttributeError):  # One name is both a value and a group.
        attributes = group.attributes
    return Stored(group.load(), attributes, root.budget)


def _from_tables(folder: Path) -> Stored:
    import polars as pl  # Slow to import, and only these datasets need it.

    from rlkit_converters.reading.containers.tables import frames, ipc, parquet_files

    files = sorted(folder.glob("part-*"), key=lambda file: (len(file.name), file.name))
    readers = [parquet_files if file.suffix == ".parquet" else ipc for file in files]
    budget, parts = Budget(sum(file.stat().st_size for file in files)), []
    for reader, file in zip(readers, files, strict=True):
        for frame in reader.read_frames(file):
            parts.append(frame)
            budget.check_piece("an episode", int(sum(part.estimated_size() for part in parts)))
    if not parts:
        raise FormatError("its folder has no table. Copy or download it again.")
    with frames.explained():
        record = {column.name: frames.as_steps(column) for column in pl.concat(parts)}
    metadata = read_json(folder / "metadata.json") if (folder / "metadata.json").is_file() else {}
    flat = flatten(record)
    for path, notes in readers[0].field_metadata(files[0]).items():
        if "shape" in notes and path in flat:
            flat[path] = _shaped(flat[path], notes["shape"])
    record = nest(flat)
    # The last row is padding, except in the few episodes that lack their final observation.
    if metadata.get("total_steps") != step_count(record.get("rewards")) and not _ends_on_last_row(record):
        padded = flatten({key: record[key] for key in STEP_KEYS if key in record})
        record |= nest({path: steps[:-1] for path, steps in padded.items()})
    return Stored(record, metadata, budget)


def _shaped(steps: Any, shape: str) -> Any:
    """Infos are stored flat, with their shape beside them."""
    try:
        return np.reshape(steps, (len(steps), *(int(size) for size in shape.split(",") if size)))
    except ValueError:
        raise FormatError(
            f"an info does not have its shape ({shape[:40]}). Save the dataset again."
        ) from None


def _ends_on_last_row(record: Mapping[str, Any]) -> bool:
    flags = [record.get(key) for key in ("terminations", "truncations")]
    return any(isinstance(steps, np.ndarray) and steps[-1:].any() for steps in flags)
