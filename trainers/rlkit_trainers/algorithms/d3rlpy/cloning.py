"""d3rlpy's behavior cloning."""

from dataclasses import dataclass

import torch

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.algorithms.d3rlpy.learner import Learner
from rlkit_trainers.algorithms.d3rlpy.settings import LearnerConfig
from rlkit_trainers.batches.sampling import thinned_steps
from rlkit_trainers.config import ThinningConfig
from rlkit_trainers.networks.actions import DiscreteActions


@dataclass(frozen=True)
class CloningConfig(LearnerConfig, ThinningConfig):
    """Cloning has no settings of its own."""


class Cloning(Learner):
    """Like our `bc`, it imitates the teacher, thins repeated states and keeps its best weights."""

    config_class = CloningConfig
    config: CloningConfig

    def __init__(self, config: CloningConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        discrete = isinstance(self.actions, DiscreteActions)
        self.objective, self.maximise = ("accuracy", True) if discrete else ("action_error", False)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return thinned_steps(
            dataset, imitation.FIELDS, self.config.batch_size, seed, self.device, self.config.thin, keep="all"
        )

    def learn(self, batch: Batch) -> dict[str, float]:
        states, actions = self.layout.pack(batch["states"]), self.numbered(batch["teacher_actions"])
        loss = self.impl.compute_loss(states, actions).loss
        self.impl.modules.optim.optimizer.step(loss)
        return {"loss": loss.item()}

    def choose(self, packed: torch.Tensor, action_masks: torch.Tensor | None) -> torch.Tensor:
        output = self.networks["imitator"](packed)
        if isinstance(self.actions, DiscreteActions):
            return output.logits
        return self.actions.actions(output.squashed_mu)
