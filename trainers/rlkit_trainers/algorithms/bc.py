"""Behavior cloning: predict the teacher's action from the state."""

from dataclasses import dataclass
from typing import Any

import torch

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers import imitation
from rlkit_trainers.actions import ContinuousActions, DiscreteActions, any_actions
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.config import Config, setting
from rlkit_trainers.networks.encoders import make_encoder
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.optimizer import Optimizer
from rlkit_trainers.sampling import ThinnedBatches, distinct_steps, known, require_steps, sample


@dataclass(frozen=True)
class BCConfig(Config):
    updates: int = 2000
    learning_rate: float = 3e-3
    weight_decay: float = 0.2
    hidden: int = setting(192, "Width of the hidden layers.", low=2)


class BC(PolicyAlgorithm):
    """Cross-entropy on discrete actions, and squared error on continuous ones."""

    name = "bc"
    config_class = BCConfig

    def __init__(self, config: BCConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.layout, self.actions = StateLayout(schema), any_actions(schema)
        discrete = isinstance(self.actions, DiscreteActions)
        self.objective, self.maximise = ("accuracy", True) if discrete else ("loss", False)
        self.network = make_encoder(
            self.layout, schema, config.hidden, self.actions.count, per_action=discrete
        )
        self.optimizer = Optimizer(self.parameters(), config)

    def prepare(self, dataset: Dataset) -> None:
        batches = sample(dataset, imitation.FIELDS, self.device)
        self.layout.measure(self.layout.pack(batch["states"]) for batch in batches)
        if isinstance(self.actions, ContinuousActions):
            self.actions.measure(torch.cat([batch["teacher_actions"][known(batch)] for batch in batches]))

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return ThinnedBatches(
            dataset, imitation.FIELDS, self.config.batch_size, seed, self.device, keep="all"
        )

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        outputs = self.network(self.layout.pack(batch["states"]))
        if isinstance(self.actions, DiscreteActions):
            labels = imitation.teacher_labels(batch, self.actions)
            loss = labels.mean(labels.cross_entropy(outputs))
            scalars = {"accuracy": labels.mean(labels.hits(outputs))}
        else:
            errors = (outputs - self.actions.features(batch["teacher_actions"]))[known(batch)].square()
            loss, scalars = errors.sum() / max(errors.numel(), 1), {}
        self.optimizer.step(loss)
        return scalars | {"loss": loss.detach()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        outputs = self.network(self.layout.pack(states))
        return outputs if isinstance(self.actions, DiscreteActions) else self.actions.actions(outputs)

    def assess(self, dataset: Dataset) -> dict[str, float]:
        return {
            key: value
            for key, value in self.report(dataset).items()
            if key in ("accuracy", "loss", "action_error")
        }

    def report(self, dataset: Dataset) -> dict[str, Any]:
        if isinstance(self.actions, DiscreteActions):
            return imitation.agreement(
                lambda *given: self.decide(*given)[None], self.actions, dataset, self.device
            ).report()
        predicted, advised = [], []
        for batch in distinct_steps(dataset, imitation.FIELDS, self.device):
            predicted.append(self.actions.features(self.decide(batch["states"], None))[known(batch)])
            advised.append(self.actions.features(batch["teacher_actions"])[known(batch)])
        errors, deviations = torch.cat(predicted) - torch.cat(advised), torch.cat(advised)
        return {
            "steps": require_steps(len(errors), "a known action"),
            "loss": errors.square().mean().item(),
            "action_error": (errors * self.actions.spread).square().mean().item(),
            "mean_action_error": (deviations * self.actions.spread).square().mean().item(),
        }


ALGORITHM = BC
