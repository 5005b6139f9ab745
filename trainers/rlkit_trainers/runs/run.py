"""The run folder: what was trained on what, how it went, and the weights."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
import torch

from rlkit_data.errors import RunError, SettingError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Algorithm
from rlkit_trainers.registry import find_algorithm, find_teacher, is_ours
from rlkit_trainers.runs.folder import PARTIAL, ModelFolder

CONFIG, METRICS = "config.json", "metrics.jsonl"
CURVES, PREDICTIONS = "curves.png", "predictions.png"
WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.safetensors"
MEDIUM, TENSORBOARD = "medium", "tensorboard"
_LOCK = ".lock"

MakeNetwork = Callable[[Schema], torch.nn.Module]

logger = logging.getLogger(__name__)


class Run(ModelFolder):
    """A folder that `fit` or `teach` wrote.

    A folder holds no code, and nothing that it names is ever imported. A run that was trained with your own
    is opened with it again, and can then be given to whatever takes a run.

    Args:
        network: the function that built its network.
        algorithm: the class that trained it.
    """

    required_keys = ("version", "algorithm", "config", "seed", "dataset", "schema")
    exists = ModelFolder.exists  # Public here, as the rest of the base class is not.

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        network: MakeNetwork | None = None,
        algorithm: type[Algorithm] | None = None,
    ) -> None:
        super().__init__(Path(path).expanduser(), "run", "train", CONFIG)
        check_code(network, algorithm)
        if isinstance(path, Run):
            network, algorithm = network or path._network, algorithm or path._algorithm
        self._network: MakeNetwork | None = network
        self._algorithm: type[Algorithm] | None = algorithm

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
        return Run(self.path / MEDIUM, network=self._network, algorithm=self._algorithm)

    def load(self, device: str | torch.device = "cpu") -> Algorithm:
        """The algorithm with its best weights, ready to act."""
        kind = self._algorithm or self._installed_algorithm()
        if kind.name != self.description["algorithm"]:
            raise RunError(
                f"{self.path} is a {self.description['algorithm']!r} run, but the name of {kind.__name__} is "
                f"{kind.name!r}. Pass the class that trained it as algorithm=."
            )
        self.check_has_code(kind, self._network)
        config = kind.config_class.from_settings(kind.config_class.as_stored(self.description["config"]))
        config = replace(config, make_network=self._network) if self._network else config
        with torch.random.fork_rng(devices=[]):  # Building networks draws from the caller's generator.
            algorithm = kind(config, Schema.from_json(self.description["schema"]))
        self.load_weights(algorithm)
        return algorithm.to(device).eval()

    def check_has_code(self, kind: type[Algorithm], network: MakeNetwork | None) -> None:
        """Raise `RunError` unless the user's own code is given exactly where the run was trained with it."""
        own_algorithm, own_network = (
            self.description.get("own_algorithm"),
            self.description.get("own_network"),
        )
        if own_algorithm and is_ours(kind):
            raise self._lacks(f"algorithm {own_algorithm}", "algorithm")
        if own_algorithm and kind.__name__ != own_algorithm:
            logger.warning(
                "%s was trained by %s, and is opened as %s.", self.path, own_algorithm, kind.__name__
            )
        if own_network and network is None:
            raise self._lacks(f"network {own_network}", "network")
        if network is not None and not own_network:
            raise RunError(f"{self.path} was not trained with a network of your own. Leave network= out.")

    def _installed_algorithm(self) -> type[Algorithm]:
        if own := self.description.get("own_algorithm"):
            raise self._lacks(f"algorithm {own}", "algorithm")
        try:
            return (find_teacher if "env" in self.description else find_algorithm)(
                self.description["algorithm"]
            )
        except SettingError:
            raise RunError(
                f"{self.path} is a run of {self.description['algorithm']!r}, which is not installed. Install "
                "its package, or pass its class in Python, as in `load_policy(run, algorithm=...)`."
            ) from None

    def _lacks(self, code: str, argument: str) -> RunError:
        return RunError(
            f"{self.path} was trained with your own {code}, and a run holds no code. Pass it again in "
            f"Python, as in `load_policy(run, {argument}=...)`; `fit` and `evaluate` take it too."
        )

    def load_weights(self, algorithm: Algorithm, tensors: Mapping[str, torch.Tensor] | None = None) -> None:
        """The best ones, unless others of this run are given."""
        try:
            algorithm.load_state_dict(self.read_tensors(WEIGHTS)[0] if tensors is None else tensors)
        except RuntimeError as error:
            cause = str(error).splitlines()[:2][-1].strip()[:200]
            raise RunError(
                f"{self.path} does not fit the network: {cause}\n"
                "Use the algorithm and the network settings that it was trained with."
            ) from None
        # The same weights fit a network with other activations, which would act otherwise.
        stored, given = self.description.get("network"), algorithm.network_summary
        if self.description.get("own_network") and stored != given:
            logger.warning("The network of %s had %s. The one given has %s.", self.path, stored, given)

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


def check_code(network: Any, algorithm: Any) -> None:
    """Raise `SettingError` unless each is None or what its argument stands for."""
    if network is not None and (isinstance(network, torch.nn.Module) or not callable(network)):
        raise SettingError(
            f"network is a {type(network).__name__}. Give a function that builds a new torch.nn.Module from "
            "the schema, such as `lambda schema: MyNetwork()`."
        )
    if algorithm is None:
        return
    if not (isinstance(algorithm, type) and issubclass(algorithm, Algorithm)):
        raise SettingError(f"algorithm is a {type(algorithm).__name__}. Give a subclass of Algorithm itself.")
    if missing := [name for name in ("name", "config_class") if not hasattr(algorithm, name)]:
        raise SettingError(
            f"{algorithm.__name__} has no {missing[0]!r}. Set it as an attribute of the class."
        )
