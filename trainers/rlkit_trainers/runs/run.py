"""The run folder: what was trained on what, how it went, and the weights."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
import torch

from rlkit_data.errors import RunError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Algorithm
from rlkit_trainers.registry import find_algorithm, find_teacher
from rlkit_trainers.runs.folder import PARTIAL, ModelFolder

CONFIG, METRICS = "config.json", "metrics.jsonl"
CURVES, PREDICTIONS = "curves.png", "predictions.png"
WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.safetensors"
MEDIUM = "medium"
_LOCK = ".lock"


class Run(ModelFolder):
    """A folder that `fit` or `teach` wrote."""

    required_keys = ("version", "algorithm", "config", "seed", "dataset", "schema")
    exists = ModelFolder.exists  # Public here, as the rest of the base class is not.

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(Path(path).expanduser(), "run", "train", CONFIG)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def description(self) -> dict[str, Any]:
        """The content of config.json: `algorithm`, `config`, `seed`, `dataset`, `schema` and more."""
        return self.read_description()

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """One row for each validation: `epoch`, `updates`, `best`, and the dicts `train` and `validation`."""
        file = self.path / METRICS
        with self.blaming(file):
            return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    @property
    def label(self) -> str:
        """What datasets call its policy. They may be published, so this has the folder's name and no path."""
        digest = hashlib.sha256((self.path / WEIGHTS).read_bytes()).hexdigest()
        return f"{self.path.resolve().name}@{digest[:8]}"

    @property
    def medium(self) -> "Run":
        """Of a teacher: the run inside it whose weights play about halfway between random and the best."""
        return Run(self.path / MEDIUM)

    def load(self, device: str | torch.device = "cpu") -> Algorithm:
        """The algorithm with its best weights, ready to act."""
        kind = (find_teacher if "env" in self.description else find_algorithm)(self.description["algorithm"])
        config = kind.config_class.from_settings(self.description["config"])
        with torch.random.fork_rng(devices=[]):  # Building networks draws from the caller's generator.
            algorithm = kind(config, Schema.from_json(self.description["schema"]))
        self.load_weights(algorithm)
        return algorithm.to(device).eval()

    def load_weights(self, algorithm: Algorithm) -> None:
        try:
            algorithm.load_state_dict(self.read_tensors(WEIGHTS)[0])
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()[:200]
            raise RunError(
                f"{self.path / WEIGHTS} does not fit the network: {cause}\n"
                "Use the algorithm and the network settings that it was trained with."
            ) from None

    def read_tensors(self, name: str) -> tuple[dict[str, torch.Tensor], Any]:
        """The tensors of a file, and the JSON data that was written with them."""
        file = self.path / name
        if not file.exists():
            raise RunError(f"{file} is missing. If training was cut short, continue it with --resume.")
        with self.blaming(file), safetensors.safe_open(file, "pt") as stored:
            names = stored.keys()
            tensors = {key: stored.get_tensor(key).clone() for key in names}
            return tensors, json.loads((stored.metadata() or {}).get("data", "null"))

    def write_tensors(self, name: str, tensors: Mapping[str, torch.Tensor], data: Any = None) -> None:
        copies = {key: value.detach().to("cpu", copy=True).contiguous() for key, value in tensors.items()}
        self.write(name, safetensors.torch.save(copies, {"data": json.dumps(data)}))

    def write_metrics(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self.write(METRICS, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def write(self, name: str, content: bytes) -> None:
        try:
            super().write(name, content)
        except OSError as error:
            raise RunError(
                f"{self.path / name} cannot be written: {error.strerror}. Fix that, then pass --resume."
            ) from None

    def can_resume(self) -> bool:
        """False if there is nothing to continue, as when training was killed before its first update."""
        if (self.path / WEIGHTS).exists() and not (self.path / CHECKPOINT).exists():
            raise RunError(
                f"{self.path} has no {CHECKPOINT}. Start another run from its weights with --init."
            )
        return (self.path / CHECKPOINT).exists()

    @contextmanager
    def writing(self, description: Mapping[str, Any], resume: bool) -> Iterator[None]:
        """Hold the folder for one training process. Without `resume`, it must be new or empty."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            occupied = any(file.name not in (_LOCK, PARTIAL) for file in self.path.iterdir())
            if occupied and not (resume and self.exists()):
                advice = "Pass --resume to continue it, or choose" if self.exists() else "Choose"
                raise RunError(f"{self.path} is not empty. {advice} another folder.")
            lock = filelock.FileLock(self.path / _LOCK).acquire(timeout=0)
        except filelock.Timeout:
            raise RunError(f"Another process is training into {self.path}. Wait for it to end.") from None
        except OSError as error:
            raise RunError(
                f"{self.path} cannot hold a run: {error.strerror}. Choose another folder."
            ) from None
        with lock:
            self.write_description(description)
            vars(self).pop("description", None)
            yield
