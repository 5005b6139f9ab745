"""The state of torch's own optimizers and schedulers as tensors, so that a checkpoint needs no pickle."""

import json
from typing import Any

import torch

from rlkit_data.errors import SettingError
from rlkit_trainers.algorithm import Resumable

KINDS = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler)
_STRUCTURE = "structure"


class TorchState(Resumable):
    """Its tensors by number, and the rest of its `state_dict` as the bytes of a JSON text."""

    def __init__(self, name: str, owner: Any) -> None:
        self._name, self._owner = name, owner

    def state_dict(self) -> dict[str, torch.Tensor]:
        tensors: dict[str, torch.Tensor] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                tensors[key := str(len(tensors))] = value
                return {"tensor": key}
            if isinstance(value, dict):  # JSON would turn the keys into strings.
                return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
            if isinstance(value, list | tuple):
                return {"list" if isinstance(value, list) else "tuple": [encode(item) for item in value]}
            if value is None or isinstance(value, int | float | str):
                return value
            if hasattr(value, "tolist"):
                return encode(value.tolist())
            raise SettingError(
                f"The optimizer or scheduler {self._name!r} holds a {type(value).__name__}, which no "
                "checkpoint can. Wrap it in a `Resumable` that gives its state as tensors."
            )

        structure = json.dumps(encode(self._owner.state_dict())).encode()
        return tensors | {_STRUCTURE: torch.frombuffer(bytearray(structure), dtype=torch.uint8)}

    def load_state_dict(self, tensors: dict[str, torch.Tensor]) -> None:
        def decode(value: Any) -> Any:
            match value:
                case {"tensor": key}:
                    return tensors[key]
                case {"dict": items}:
                    return {decode(key): decode(item) for key, item in items}
                case {"list": items}:
                    return list(map(decode, items))
                case {"tuple": items}:
                    return tuple(map(decode, items))
            return value

        if _STRUCTURE in tensors:  # Older checkpoints have none.
            self._owner.load_state_dict(decode(json.loads(tensors[_STRUCTURE].numpy().tobytes())))
