"""robomimic's HDF5 files: a group of demonstrations, each with a dict of observations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.containers import hdf5
from rlkit_converters.reading.records import Items, read_each, read_episode
from rlkit_data.conversion.inputs import natural_key
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode

SUFFIXES = hdf5.SUFFIXES

_SPLITS = ("train", "valid", "test")


def sniff(path: Path) -> bool:
    def has_demonstrations(root: hdf5.Group) -> bool:
        data = root.group("data")
        return any(name.startswith("demo_") for name in data.names()) or "env_args" in data.attributes

    return hdf5.holds(path, has_demonstrations)


def read(path: Path, options: ReadOptions) -> Items:
    with hdf5.open_hdf5(path) as root:
        data = root.group("data")
        shared = {key: value for key, value in data.attributes.items() if key != "total"}
        filters = root.group("mask").load() if "mask" in root else {}
        members = {key: set(map(str, names)) for key, names in filters.items() if isinstance(names, list)}

        def read_one(name: str) -> Iterator[Episode | Note]:
            demo = data.group(name)
            record, metadata = demo.load(), {"demo": name, **shared, **demo.attributes}
            metadata.pop("num_samples", None)
            if members:
                metadata["filter_keys"] = keys = [key for key in members if name in members[key]]
                metadata["split"] = next((split for split in _SPLITS if split in keys), None)
            renames = {"states": "simulator_states"} if "obs" in record else {}
            yield from _end_on_last_step(record)
            yield from read_episode(record, renames | dict(options.renames), metadata)

        names = sorted(data.names(), key=lambda name: natural_key(Path(name)))
        yield from read_each(path, zip(names, names, strict=True), read_one)


def _end_on_last_step(record: dict[str, Any]) -> Iterator[Note]:
    """robomimic sets `dones` in every state in which the task is solved, and goes on."""
    dones = record.get("dones")
    if isinstance(dones, np.ndarray) and dones.ndim and dones.dtype.kind in "biuf":
        record["source_dones"], record["dones"] = dones, dones.copy()
        record["dones"][:-1] = 0
        yield Note("kept 'dones' as 'source_dones'; only the last step ends a demonstration")
