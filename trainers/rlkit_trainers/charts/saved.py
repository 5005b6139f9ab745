"""Charts, limits and policies on disk: a folder with KIND.json and, for its arrays, KIND.safetensors."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash

from rlkit_data.errors import RunError
from rlkit_trainers.runs.folder import ModelFolder

Location = str | os.PathLike[str]
_MAKERS = {"chart": "fit", "limits": "calibrate", "policy": "train", "results": "evaluate", "study": "study"}


class ChartFolder(ModelFolder):
    """A folder is written in version 1 unless its description asks for 2, which has drift and mixtures."""

    version = 2

    def __init__(self, path: Location, kind: str) -> None:
        super().__init__(Path(path).expanduser(), kind, f"chart {_MAKERS[kind]}", f"{kind}.json")
        self._arrays = f"{kind}.safetensors"

    def check_replaceable(self, overwrite: bool) -> None:
        """Refuse, before any work is done, to write over anything but an earlier result of this kind."""
        path = self.path
        if self.exists():
            if not overwrite:
                raise RunError(f"{path} exists. Choose another folder, or pass --overwrite.")
        elif path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise RunError(f"{path} exists, and {self._command} did not write it. Choose another folder.")

    def save(self, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray] | None = None) -> None:
        self.path.mkdir(exist_ok=True)
        if arrays:
            stored = safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})
            self.write(self._arrays, stored)
            description = {**description, "checksum": xxhash.xxh3_64_hexdigest(stored)}
        self.write_description({"version": 1, **description})

    @contextmanager
    def opened(self) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
        """The description and the arrays. If the block cannot make sense of them, they count as damaged."""
        description, arrays = self.read_description(), {}
        with self.blaming(self.path):
            if "checksum" in description:
                stored = (self.path / self._arrays).read_bytes()
                if xxhash.xxh3_64_hexdigest(stored) != description["checksum"]:
                    raise ValueError(f"{self._arrays} differs from what was written")
                arrays = safetensors.numpy.load(stored)
            yield description, arrays
