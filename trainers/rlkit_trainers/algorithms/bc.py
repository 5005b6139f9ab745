"""Behavior cloning: predict the teacher's action from the state."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.batches.sampling import (
    distinct_steps,
    known,
    mean_or_zero,
    require_steps,
    sample,
    thinned_steps,
)
from rlkit_trainers.config import ThinningConfig, setting
from rlkit_trainers.networks.actions import ContinuousActions, DiscreteActions, any_actions
from rlkit_trainers.networks.agent_grid.tokens import MoveEnsemble, MoveTokens
from rlkit_trainers.networks.encoders import make_encoder
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.optimizer import Optimizer


@dataclass(frozen=True)
class BCConfig(ThinningConfig):
    updates: int = 1800
    learning_rate: float = 4e-3
    weight_decay: float = 0.2
    hidden: int = setting(192, "Width of the hidden layers.", low=2)
    members: int = setting(3, "On a grid with an agent, networks whose logits are averaged.", low=1)
    dropout: float = setting(0.35, "On a grid with an agent, the share of each token to drop.", high=0.9)
    memory: bool = setting(True, "On a grid with an agent, add a network that sees the previous state too.")


class BC(PolicyAlgorithm):
    """Behavior cloning: cross-entropy on discrete actions, and squared error on continuous ones."""

    name = "bc"
    config_class = BCConfig
    config: BCConfig

    def __init__(self, config: BCConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.layout, self.actions = StateLayout(schema), any_actions(schema)
        discrete, count = isinstance(self.actions, DiscreteActions), self.actions.count
        self.objective, self.maximise = ("accuracy", True) if discrete else ("loss", False)
        self.network: nn.Module  # Packed states to [members, B, A].
        self.with_memory: nn.Module | None = None
        if discrete and MoveTokens.suits(self.layout, schema):
            ensemble = partial(MoveEnsemble, self.layout, schema, config.hidden // 2, count, config.dropout)
            self.network = ensemble(members=config.members, frames=1)
            if config.memory:  # A grid may hide what the last one showed, such as a bomb about to explode.
                self.with_memory = ensemble(members=1, frames=2)
                self.objective = "mean_accuracy"
        else:
            self.network = nn.Sequential(
                make_encoder(self.layout, schema, config.hidden, count), nn.Unflatten(0, (1, -1))
            )
        self.optimizer = Optimizer(self.parameters(), config)

    def prepare(self, dataset: Dataset) -> None:
        batches = sample(dataset, imitation.FIELDS, self.device)
        self.layout.measure(self.layout.pack(batch["states"]) for batch in batches)
        if isinstance(self.actions, ContinuousActions):
            self.actions.measure(torch.cat([batch["teacher_actions"][known(batch)] for batch in batches]))

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        size, frames = self.config.batch_size, 2 if self.with_memory else None
        return thinned_steps(
            dataset,
            imitation.FIELDS,
            size,
            seed,
            self.device,
            self.config.thin,
            keep="all",
            frame_stack=frames,
        )

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        previous, states = batch["states"].unbind(dim=1) if self.with_memory else (None, batch["states"])
        outputs = self.network(self.layout.pack(states))
        if isinstance(self.actions, DiscreteActions):
            labels = imitation.teacher_labels(batch, self.actions)
            loss = labels.mean(labels.cross_entropy(outputs)).mean()
            scalars = {"accuracy": labels.mean(labels.hits(outputs.mean(dim=0))), "loss": loss.detach()}
            if previous is not None:
                loss = loss + labels.mean(labels.cross_entropy(self.decide_after(previous, states, None)))
        else:
            errors = (outputs[0] - self.actions.features(batch["teacher_actions"]))[known(batch)].square()
            loss = mean_or_zero(errors)
            scalars = {"loss": loss.detach()}
        self.optimizer.step(loss)
        return scalars

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        outputs = self.network(self.layout.pack(states)).mean(dim=0)
        return outputs if isinstance(self.actions, DiscreteActions) else self.actions.actions(outputs)

    def decide_after(
        self, previous_states: States, states: States, action_masks: torch.Tensor | None
    ) -> torch.Tensor:
        if self.with_memory is None:
            return self.decide(states, action_masks)
        return self.with_memory(
            torch.cat([self.layout.pack(states), self.layout.pack(previous_states)], dim=1)
        )[0]

    def assess(self, dataset: Dataset) -> dict[str, float]:
        report = self.report(dataset)
        metrics: dict[str, float] = {
            key: report[key] for key in ("accuracy", "loss", "action_error") if key in report
        }
        if self.with_memory:
            metrics["accuracy_with_previous_state"] = report["accuracy_with_previous_state"]
            metrics["mean_accuracy"] = (report["accuracy"] + report["accuracy_with_previous_state"]) / 2
        return metrics

    def report(self, dataset: Dataset) -> dict[str, Any]:
        if isinstance(self.actions, ContinuousActions):
            return self._continuous_report(self.actions, dataset)
        if self.with_memory is None:
            return imitation.agreement(self.decide, self.actions, dataset, self.device).report()

        def with_and_without(frames: Any, _: Any) -> torch.Tensor:
            previous, states = frames.unbind(dim=1)
            return torch.stack([self.decide_after(previous, states, None), self.decide(states, None)])

        agreement = imitation.agreement(with_and_without, self.actions, dataset, self.device, frame_stack=2)
        return agreement.report() | {"accuracy_with_previous_state": agreement.accuracies[0]}

    def _continuous_report(self, actions: ContinuousActions, dataset: Dataset) -> dict[str, Any]:
        predicted, advised = [], []
        for batch in distinct_steps(dataset, imitation.FIELDS, self.device):
            predicted.append(actions.features(self.decide(batch["states"], None))[known(batch)])
            advised.append(actions.features(batch["teacher_actions"])[known(batch)])
        errors, deviations = torch.cat(predicted) - torch.cat(advised), torch.cat(advised)
        return {
            "steps": require_steps(len(errors), "a known action"),
            "loss": errors.square().mean().item(),
            "action_error": (errors * actions.spread).square().mean().item(),
            "mean_action_error": (deviations * actions.spread).square().mean().item(),
        }


ALGORITHM = BC
