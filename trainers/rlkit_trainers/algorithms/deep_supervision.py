"""A recursive policy-value network, trained under deep supervision."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_data.errors import SettingError, UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.batches.sampling import distinct_steps, sample, thinned_steps
from rlkit_trainers.config import setting
from rlkit_trainers.networks.actions import DiscreteActions
from rlkit_trainers.networks.encoders import mlp
from rlkit_trainers.networks.recursive import RecursionConfig, RecursiveCore
from rlkit_trainers.networks.standardiser import Scale
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.optimizer import Optimizer

VALUE_FIELDS = ("states", "returns_to_go")


@dataclass(frozen=True)
class DeepSupervisionConfig(RecursionConfig):
    updates: int = 2500
    weight_decay: float = 0.2
    phase: str = setting(
        "policy", "`value` fits only the value head of the run given as --init.", choices=("policy", "value")
    )


class DeepSupervision(PolicyAlgorithm):
    """Imitates the teacher with the value head frozen. A second run can then fit that head to returns."""

    name = "deep-supervision"
    config_class = DeepSupervisionConfig
    config: DeepSupervisionConfig

    def __init__(self, config: DeepSupervisionConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.layout, self.actions, self.returns = StateLayout(schema), DiscreteActions(schema), Scale()
        self.core = RecursiveCore(config, self.layout, schema)
        self.policy_head = self.core.tokens.readout(self.actions.count)
        self.value_head = mlp(self.core.tokens.count * config.width, config.width, 1)
        self.objective, self.maximise = (
            ("accuracy", True) if config.phase == "policy" else ("value_loss", False)
        )
        trained = (
            nn.ModuleList([self.core, self.policy_head]) if config.phase == "policy" else self.value_head
        )
        self.requires_grad_(False)
        self.optimizer = Optimizer(trained.requires_grad_().parameters(), config)

    def prepare(self, dataset: Dataset) -> None:
        if self.config.phase == "value":
            raise SettingError("The value phase follows the policy phase. Name that run with --init.")
        batches = sample(dataset, VALUE_FIELDS, self.device, gamma=self.config.gamma)
        self.layout.measure(self.layout.pack(batch["states"]) for batch in batches)
        self.returns.measure(batch["returns_to_go"] for batch in batches)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        config = self.config
        fields = imitation.FIELDS if config.phase == "policy" else VALUE_FIELDS
        return thinned_steps(
            dataset, fields, config.batch_size, seed, self.device, config.thin, keep="all", gamma=config.gamma
        )

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        if self.config.phase == "value":
            loss = self._value_losses(batch).mean()
            self.optimizer.step(loss)
            return {"value_loss": loss.detach()}
        labels = imitation.teacher_labels(batch, self.actions)
        latents, weights = self.core.supervised(self.layout.pack(batch["states"]))
        logits = self.policy_head(latents)  # [K, B, A]
        loss = weights @ labels.mean(labels.cross_entropy(logits))
        self.optimizer.step(loss)
        return {"accuracy": labels.mean(labels.hits(logits[-1])), "loss": loss.detach()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return self.policy_head(self.core(self.layout.pack(states))[-1])

    def values(self, states: States) -> torch.Tensor:
        if self.config.phase == "policy":
            raise UnsuitableError("This run's value head is not fitted. Train with --phase value --init RUN.")
        return self.returns(self.value_head(self.core(self.layout.pack(states))[-1].flatten(1))[:, 0])

    def assess(self, dataset: Dataset) -> dict[str, float]:
        if self.config.phase == "policy":
            return self._agreement(dataset).metrics()
        batches = distinct_steps(dataset, VALUE_FIELDS, self.device, gamma=self.config.gamma)
        return {"value_loss": torch.cat([self._value_losses(batch) for batch in batches]).mean().item()}

    def report(self, dataset: Dataset) -> dict[str, Any]:
        agreement = self._agreement(dataset)
        report = agreement.report() | {"accuracy_by_supervision_step": agreement.accuracies}
        return report if self.config.phase == "policy" else report | self.assess(dataset)

    def _agreement(self, dataset: Dataset) -> imitation.Agreement:
        return imitation.agreement(
            lambda states, _: self.policy_head(self.core(self.layout.pack(states))),
            self.actions,
            dataset,
            self.device,
        )

    def _value_losses(self, batch: Batch) -> torch.Tensor:
        return self.returns.error(self.values(batch["states"]), batch["returns_to_go"])


ALGORITHM = DeepSupervision
