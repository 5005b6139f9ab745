"""Dyna's memory of visited (state, action) pairs, and the planner that replays them through a world model."""

from collections.abc import Iterator

import torch

from rlkit_schemas.fields import flatten, nest
from rlkit_trainers import processes
from rlkit_trainers.algorithm import Batch, Resumable
from rlkit_trainers.algorithms.world_model import WorldModelLearner
from rlkit_trainers.sampling import known, select

# What followed a pair is left for the model to say. The model has no masks to give, so those are kept.
REMEMBERED = ("states", "actions", "teacher_actions", "action_masks", "next_action_masks", "step")


class VisitedPairs(Resumable):
    """The latest `capacity` pairs that any process has learnt from."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: dict[str, torch.Tensor] = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, batch: Batch) -> None:
        rows = flatten(select({name: batch[name] for name in REMEMBERED if name in batch}, known(batch)))
        for part in processes.from_all({path: values.cpu() for path, values in rows.items()}):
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


def plan(model: WorldModelLearner, visited: VisitedPairs, steps: int, batch_size: int) -> Iterator[Batch]:
    """`steps` simulated transitions, in batches. `terminations` is a probability in them."""
    for start in range(0, steps if len(visited) else 0, batch_size):
        pairs = visited.draw(min(batch_size, steps - start), model.device)
        with torch.no_grad():
            predicted = model.predict(model.layout.pack(pairs["states"]), pairs["actions"])
        yield pairs | {
            "next_states": model.layout.unpack(model.layout.snap(predicted.next_states)),
            "rewards": predicted.rewards,
            "terminations": predicted.termination_logits.sigmoid(),
        }
