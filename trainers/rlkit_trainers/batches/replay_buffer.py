"""The replay buffer: a ring of the latest rows of batches, to draw new batches from."""

import torch

from rlkit_schemas.fields import flatten, nest
from rlkit_trainers import distributed
from rlkit_trainers.algorithm import Batch, Resumable


class ReplayBuffer(Resumable):
    """The latest `capacity` rows that any process has added."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: dict[str, torch.Tensor] = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, batch: Batch) -> None:
        for part in distributed.from_all({path: values.cpu() for path, values in flatten(batch).items()}):
            self._append({path: values[-self.capacity :] for path, values in part.items()})

    def draw(self, count: int, device: torch.device) -> Batch:
        slots = torch.randint(len(self), (count,))
        return nest({path: column[slots].to(device) for path, column in self._columns.items()})

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {path: column[: len(self)] for path, column in self._columns.items()} | {
            "added": torch.tensor(self._added)
        }

    def load_state_dict(self, tensors: dict[str, torch.Tensor]) -> None:
        self._columns, self._added = {}, 0
        self._append({path: values for path, values in tensors.items() if path != "added"})
        self._added = int(tensors["added"])

    def _append(self, rows: dict[str, torch.Tensor]) -> None:
        count = len(next(iter(rows.values()), ()))
        slots = torch.arange(self._added, self._added + count) % self.capacity
        for path, values in rows.items():
            if path not in self._columns:
                self._columns[path] = values.new_empty(self.capacity, *values.shape[1:])
            self._columns[path][slots] = values
        self._added += count
