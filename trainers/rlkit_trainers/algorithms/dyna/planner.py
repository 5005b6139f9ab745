"""Dyna's buffer of visited (state, action) pairs, and the planner that replays them through a world model."""

from collections.abc import Iterator

import torch

from rlkit_trainers.algorithm import Batch
from rlkit_trainers.algorithms.world_model import WorldModelLearner
from rlkit_trainers.batches.replay_buffer import ReplayBuffer
from rlkit_trainers.batches.sampling import known, select

# What followed a pair is left for the model to say. The model has no masks to give, so those are kept.
REMEMBERED = ("states", "actions", "teacher_actions", "action_masks", "next_action_masks", "step")


class VisitedPairs(ReplayBuffer):
    """The latest `capacity` pairs that any process has learnt from."""

    def add(self, batch: Batch) -> None:
        super().add(select({name: batch[name] for name in REMEMBERED if name in batch}, known(batch)))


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
