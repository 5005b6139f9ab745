"""A model of the environment: (state, action) to (next state, reward, termination)."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_data.episode.grids import grid_shape
from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Algorithm, Batch, Batches
from rlkit_trainers.batches.sampling import (
    distinct_steps,
    known,
    mean_or_zero,
    require_steps,
    sample,
    select,
    thinned_steps,
)
from rlkit_trainers.config import ThinningConfig, setting
from rlkit_trainers.networks.actions import ContinuousActions, any_actions
from rlkit_trainers.networks.dynamics import GridDynamics, VectorDynamics
from rlkit_trainers.networks.standardiser import Scale
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.optimizer import Optimizer
from rlkit_trainers.runs.predictions import draw_predictions
from rlkit_trainers.runs.run import PREDICTIONS, Run

FIELDS = ("states", "actions", "rewards", "terminations", "next_states", "has_next", "action_known")
ROLLOUT_STEPS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorldModelConfig(ThinningConfig):
    batch_size: int = 32
    learning_rate: float = 4e-3
    hidden: int = setting(256, "Width of the fully connected layers.", low=1)
    channels: int = setting(32, "Width of the convolutions, for grids.", low=1)
    outcome_weight: float = setting(0.1, "Weight of the reward and termination losses beside the state's.")


class Prediction(NamedTuple):
    next_states: torch.Tensor  # packed
    rewards: torch.Tensor
    termination_logits: torch.Tensor


class WorldModelLearner(Algorithm):
    """Predicts the change of the state, by squared error relative to that of predicting no change."""

    name = "world-model"
    config_class = WorldModelConfig
    config: WorldModelConfig
    change_unit: torch.Tensor
    termination_rate: torch.Tensor

    def __init__(self, config: WorldModelConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.layout, self.actions, self.rewards = StateLayout(schema), any_actions(schema), Scale()
        shape, count = self.layout.shape, self.actions.count
        self.network = (
            GridDynamics(shape, count, config.hidden, config.channels, schema.hints.get("agent_channel"))
            if self.layout.is_grid
            else VectorDynamics(shape[0], count, config.hidden)
        )
        self.register_buffer("change_unit", torch.ones(() if self.layout.is_grid else shape))
        self.register_buffer("termination_rate", torch.zeros(()))
        self.optimizer = Optimizer(self.parameters(), config)

    def prepare(self, dataset: Dataset) -> None:
        if images := [
            path for path, shape in self.layout.shapes.items() if path != "states" and grid_shape(shape)
        ]:
            logger.warning(
                "A world model flattens a dict into one MLP, the image %r too. For convolutions, make that "
                "image the whole state.",
                images[0],
            )
        batches, pack = sample(dataset, FIELDS, self.device), self.layout.pack
        changes = torch.cat(
            [(pack(b["next_states"]) - pack(b["states"]))[b["has_next"] & known(b)] for b in batches]
        )
        if len(changes) == 0:
            raise UnsuitableError(
                "no step has a known action and a next state. Log longer episodes, or final states."
            )
        squares = changes.nan_to_num(0, 0, 0).square()
        unit = (squares.mean() if self.layout.is_grid or self.layout.tokens else squares.mean(dim=0)).sqrt()
        self.change_unit.copy_(torch.where(unit > 0, unit, 1e-3))
        self.layout.measure(pack(batch["states"]) for batch in batches)
        self.rewards.measure(batch["rewards"] for batch in batches)
        self.termination_rate.copy_(torch.cat([batch["terminations"] for batch in batches]).float().mean())
        if isinstance(self.actions, ContinuousActions):
            self.actions.measure(torch.cat([batch["actions"][known(batch)] for batch in batches]))

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return thinned_steps(
            dataset, FIELDS, self.config.batch_size, seed, self.device, self.config.thin, keep="all"
        )

    def predict(self, packed: torch.Tensor, actions: torch.Tensor) -> Prediction:
        layout = self.layout
        change, outcomes = self.network(layout.normalise(packed), self.actions.features(actions))
        return Prediction(
            next_states=packed + change * (layout.spread if layout.is_grid else self.change_unit),
            rewards=self.rewards(outcomes[:, 0]),
            termination_logits=outcomes[:, 1] + self.termination_rate.logit(eps=1e-4),
        )

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        predicted = self.predict(self.layout.pack(batch["states"]), batch["actions"])
        losses = {name: mean_or_zero(rows) for name, rows in self._losses(batch, predicted).items()}
        losses["loss"] = self._total(losses)
        self.optimizer.step(losses["loss"])
        return {name: loss.detach() for name, loss in losses.items()}

    def assess(self, dataset: Dataset) -> dict[str, float]:
        means = self._one_step(dataset)
        losses = {name: value for name, value in means.items() if name.endswith("_loss")}
        ratios = {name: means[name] / (means[baseline] or 1) for name, baseline in _BASELINES.items()}
        return {
            "loss": self._total(losses),
            **losses,
            **{f"relative_{name}": r for name, r in ratios.items()},
        }

    def report(self, dataset: Dataset) -> dict[str, Any]:
        """Mean squared errors in the data's own units, each beside its trivial baseline."""
        means = {name: value for name, value in self._one_step(dataset).items() if not name.endswith("_loss")}
        ratio = means["state_error"] / means["copy_error"] if means["copy_error"] else None
        return {"relative_state_error": ratio, **means, **self._rollouts(dataset)}

    def illustrate(self, dataset: Dataset, folder: Path) -> None:
        batch = sample(dataset, FIELDS, self.device)[0]
        batch = select(batch, batch["has_next"] & known(batch))
        states, truth = self.layout.pack(batch["states"]), self.layout.pack(batch["next_states"])
        if len(states):
            predicted = self.predict(states, batch["actions"]).next_states
            arrays = (values.cpu().numpy() for values in (states, batch["actions"], predicted, truth))
            Run(folder).write(PREDICTIONS, draw_predictions(self.schema, *arrays))

    def _losses(self, batch: Batch, predicted: Prediction) -> dict[str, torch.Tensor]:
        """Each loss in the rows where it is defined."""
        rows = known(batch)
        errors = (predicted.next_states - self.layout.pack(batch["next_states"])) / self.change_unit
        ends = nn.functional.binary_cross_entropy_with_logits(
            predicted.termination_logits, batch["terminations"].float(), reduction="none"
        )
        return {
            "state_loss": errors.square().flatten(1).mean(dim=1)[rows & batch["has_next"]],
            "reward_loss": self.rewards.error(predicted.rewards, batch["rewards"])[rows],
            "termination_loss": ends[rows],
        }

    def _total(self, losses: dict[str, Any]) -> Any:
        return losses["state_loss"] + self.config.outcome_weight * (
            losses["reward_loss"] + losses["termination_loss"]
        )

    def _one_step(self, dataset: Dataset) -> dict[str, float]:
        means = _Means()
        for batch in distinct_steps(dataset, FIELDS, self.device):
            states, truth = self.layout.pack(batch["states"]), self.layout.pack(batch["next_states"])
            predicted, rows = self.predict(states, batch["actions"]), known(batch)
            followed, ended = rows & batch["has_next"], batch["terminations"].float()
            errors, changes = (predicted.next_states - truth)[followed], (states - truth)[followed]
            means.add(**self._losses(batch, predicted))
            means.add_squares(
                state_error=errors,
                copy_error=changes,
                changed_cell_error=errors[changes != 0],
                changed_cell_copy_error=changes[changes != 0],
                reward_error=(predicted.rewards - batch["rewards"])[rows],
                mean_reward_error=(self.rewards.mean - batch["rewards"])[rows],
                termination_error=(predicted.termination_logits.sigmoid() - ended)[rows],
                mean_termination_error=(self.termination_rate - ended)[rows],
            )
        return means.result() | {
            "steps": require_steps(means.counts["state_loss"], "a known action and a next state")
        }

    def _rollouts(self, dataset: Dataset) -> dict[str, list[float]]:
        """The errors after each of several steps in which the model is fed its own predictions."""
        by_step = [_Means() for _ in range(ROLLOUT_STEPS)]
        for batch in distinct_steps(dataset, FIELDS, self.device, length=ROLLOUT_STEPS, stride=1):
            steps = [select(batch, (slice(None), k)) for k in range(ROLLOUT_STEPS)]
            first = imagined = self.layout.pack(steps[0]["states"])
            followed = (known(batch) & batch["has_next"]).cumprod(dim=1).bool()
            for step, rows, means in zip(steps, followed.T, by_step, strict=True):
                imagined = self.predict(imagined, step["actions"]).next_states
                truth = self.layout.pack(step["next_states"])
                means.add_squares(
                    rollout_errors=(imagined - truth)[rows], rollout_copy_errors=(first - truth)[rows]
                )
        results = [means.result() for means in by_step if means.counts["rollout_errors"]]
        return {
            name: [result[name] for result in results] for name in ("rollout_errors", "rollout_copy_errors")
        }


_BASELINES = {"state_error": "copy_error", "reward_error": "mean_reward_error"}


class _Means:
    """Running means of tensors' elements, by name."""

    def __init__(self) -> None:
        self.sums: dict[str, float] = {}
        self.counts: Counter[str] = Counter()

    def add(self, **tensors: torch.Tensor) -> None:
        for name, values in tensors.items():
            self.sums[name] = self.sums.get(name, 0) + values.sum().item()
            self.counts[name] += values.numel()

    def add_squares(self, **tensors: torch.Tensor) -> None:
        self.add(**{name: values.square() for name, values in tensors.items()})

    def result(self) -> dict[str, float]:
        return {name: total / max(self.counts[name], 1) for name, total in self.sums.items()}


ALGORITHM = WorldModelLearner
