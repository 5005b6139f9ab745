"""`export`: one whole output, and an account of what it lacks."""

import os
from importlib import import_module
from pathlib import Path

from rlkit_data.errors import RlkitError
from rlkit_data.export.formats import TARGETS
from rlkit_data.store.readable import DatasetLike
from rlkit_data.system.atomic import atomic_output

_OUR_FILES = {"steps.parquet", "episodes.parquet", "data", "data/main_data.hdf5", "data/metadata.json"}


def export(
    dataset: DatasetLike, path: str | os.PathLike[str], *, to: str, overwrite: bool = False
) -> list[str]:
    """Write a dataset or a view in one of `TARGETS`, and return what that format could not hold.

    Args:
        overwrite: replace a file, or a folder that holds an earlier export and nothing else.
    """
    if to not in TARGETS:
        raise RlkitError(f"There is no export format '{to}'. Choose from: {', '.join(TARGETS)}.")
    if not len(dataset):
        raise RlkitError(f"{dataset.url}: this view has no episodes to export.")
    target = Path(path).expanduser().resolve()
    if Path(dataset.url).expanduser().resolve() in (target, *target.parents):
        raise RlkitError(f"{path} is inside the dataset. Choose a path beside it.")
    for file in target.rglob("*") if overwrite and target.is_dir() else ():
        if (name := file.relative_to(target).as_posix()) not in _OUR_FILES:
            raise RlkitError(f"{path} holds {name}, which is no part of an export. Choose another path.")
    with atomic_output(path, overwrite=overwrite) as draft:
        return import_module(f"rlkit_data.export.{to}").write(dataset, draft)
