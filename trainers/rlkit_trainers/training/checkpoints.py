"""Everything that a killed run needs in order to go on exactly as it would have."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from rlkit_trainers.algorithm import Algorithm, Resumable
from rlkit_trainers.runs.run import CHECKPOINT, Run
from rlkit_trainers.training.source import TrainingSource
from rlkit_trainers.training.torch_state import KINDS, TorchState


@dataclass
class Progress:
    """How far a run has come.

    Attributes:
        logged: for each scalar that `update` returns, its sum and count since the last validation.
        rows: the lines of metrics.jsonl.
        best: the objective of the weights kept, signed so that lower is better.
        finished: the algorithm asked to stop early.
    """

    updates: int = 0
    logged: dict[str, tuple[float, int]] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    best: float | None = None
    finished: bool = False

    def log(self, scalars: dict[str, torch.Tensor]) -> None:
        self.updates += 1
        for name, value in scalars.items():
            total, count = self.logged.get(name, (0.0, 0))
            self.logged[name] = total + float(value), count + 1


def attributes(algorithm: Algorithm, kinds: Any) -> dict[str, Any]:
    """By name, those of these types: of the algorithm and all its modules, also in their lists and dicts."""
    found: dict[str, Any] = {}
    for prefix, module in algorithm.named_modules():
        for name, value in vars(module).items():
            path = f"{prefix}.{name}".lstrip(".")
            inside = (
                value
                if isinstance(value, dict)
                else dict(enumerate(value))
                if isinstance(value, list | tuple)
                else {}
            )
            held = {path: value} | {
                f"{path}.{key}": item for key, item in inside.items() if isinstance(item, kinds)
            }
            found |= {path: item for path, item in held.items() if isinstance(item, kinds)}
    return found


def resumables(algorithm: Algorithm) -> dict[str, Resumable]:
    return attributes(algorithm, Resumable)


def _parts(algorithm: Algorithm) -> dict[str, Algorithm | Resumable]:
    of_torch = {name: TorchState(name, part) for name, part in attributes(algorithm, KINDS).items()}
    return {"weights": algorithm, **resumables(algorithm), **of_torch}


def save_checkpoint(run: Run, algorithm: Algorithm, source: TrainingSource, progress: Progress) -> None:
    tensors = {
        f"{name}/{key}": value
        for name, part in _parts(algorithm).items()
        for key, value in part.state_dict().items()
    }
    run.write_tensors(CHECKPOINT, tensors, {"progress": asdict(progress), "loader": source.state_dict()})


def load_checkpoint(run: Run, algorithm: Algorithm, source: TrainingSource) -> Progress:
    tensors, data = run.read_tensors(CHECKPOINT)
    for name, part in _parts(algorithm).items():
        prefix = f"{name}/"
        own = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
        if isinstance(part, Algorithm):
            run.load_weights(part, own)
        else:
            part.load_state_dict(own)
    source.load_state_dict(data["loader"])
    return Progress(**data["progress"])
