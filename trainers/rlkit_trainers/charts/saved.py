"""Charts, limits and policies on disk: a folder with KIND.json and, for its arrays, KIND.safetensors."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash

from rlkit_data.errors import RlkitError
from rlkit_trainers.errors import RunError

VERSION = 1
Location = str | os.PathLike[str]
_MAKERS = {"chart": "fit", "limits": "calibrate", "policy": "train", "results": "evaluate", "study": "study"}


def holds(folder: Location, kind: str) -> bool:
    return Path(folder, f"{kind}.json").expanduser().is_file()


def check_replaceable(folder: Location, kind: str, overwrite: bool) -> None:
    """Refuse, before any work is done, to write over anything but an earlier result of this kind."""
    path = Path(folder).expanduser()
    if holds(path, kind):
        if not overwrite:
            raise RunError(f"{path} exists. Choose another folder, or pass --overwrite.")
    elif path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RunError(f"{path} exists, and `chart {_MAKERS[kind]}` did not write it. Choose another folder.")


def save(
    folder: Path, kind: str, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray] | None = None
) -> None:
    folder.mkdir(exist_ok=True)
    content = {"version": VERSION, **description}
    if arrays:
        stored = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        (folder / f"{kind}.safetensors").write_bytes(stored)
        content["checksum"] = xxhash.xxh3_64_hexdigest(stored)
    (folder / f"{kind}.json").write_text(json.dumps(content, indent=2) + "\n")


@contextmanager
def opened(folder: Location, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The description and the arrays. If the block cannot make sense of them, they count as damaged."""
    file, advice = Path(folder, f"{kind}.json").expanduser(), f"`rlkit-data chart {_MAKERS[kind]}`"
    if not file.is_file():
        raise RunError(f"{os.fspath(folder)} has no {file.name}. Give a folder that {advice} wrote.")
    try:
        description, arrays = json.loads(file.read_bytes()), {}
        if description["version"] > VERSION:
            raise RunError(f"{file} is from a newer release (version {description['version']}). Upgrade.")
        if "checksum" in description:
            stored = file.with_suffix(".safetensors").read_bytes()
            if xxhash.xxh3_64_hexdigest(stored) != description["checksum"]:
                raise ValueError(f"{kind}.safetensors differs from what was written")
            arrays = safetensors.numpy.load(stored)
        yield description, arrays
    except (OSError, ValueError, TypeError, LookupError) as error:
        cause = error if isinstance(error, RlkitError | OSError | ValueError) else repr(error)
        raise RunError(f"{file.parent} is damaged: {cause}. Restore it, or run {advice} again.") from None
