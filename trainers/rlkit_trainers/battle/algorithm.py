"""`train battle`: a masked policy, with heads for the outcome and for what the turn will bring."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.batches.sampling import require_steps, sample, scan, to_tensors
from rlkit_trainers.battle.analysis import analyze_algorithm, commonest_accuracy
from rlkit_trainers.battle.improvement import critic_errors, tilted
from rlkit_trainers.battle.network import BattleNetwork
from rlkit_trainers.config import PolicyConfig, setting
from rlkit_trainers.networks.actions import DiscreteActions
from rlkit_trainers.optimizer import Optimizer

_FIELDS = (*imitation.FIELDS, "wins", "move_orders", "kos", "switches")
_CRITIC_FIELDS = ("next_states", "discounts")
_CRITIC_WEIGHT = 20.0
_ADVANTAGE_WEIGHT = 100.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BattleConfig(PolicyConfig):
    updates: int = 1000
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    hidden: int = setting(32, "Width of the vector for each Pokemon and move.", low=2)
    dropout: float = setting(0.2, "Share of the hidden units left out of each update.", high=0.9)
    win_weight: float = setting(1.0, "Weight of the loss on the outcome.")
    event_weight: float = setting(0.2, "Weight of each loss on move order, knock-outs and switches.")
    advantage_weight: float | None = setting(
        None,
        "How far to leave the logged players' choices for those that turned out better; 0 only clones.  "
        f"[default: {_ADVANTAGE_WEIGHT:g} for battles that were collected with exploring, else 0]",
    )

    def suited_to(self, dataset: Dataset) -> Self:
        """Only a choice that was made by chance shows what it caused, and not what its player knew."""
        if self.advantage_weight is not None:
            return self
        episodes = dataset.episodes
        if "explore" not in episodes.columns or 2 * episodes["explore"].null_count() > len(episodes):
            return replace(self, advantage_weight=0.0)
        logger.warning(
            "The players explored, so the policy prefers the choices that turned out better. "
            "To clone them instead, give --advantage-weight 0."
        )
        return replace(self, advantage_weight=_ADVANTAGE_WEIGHT)


class Battle(PolicyAlgorithm):
    """Cross-entropy over the legal actions, plus the weighted losses of the other heads."""

    name = "battle"
    config_class = BattleConfig
    config: BattleConfig
    group_by = "battle"

    def __init__(self, config: BattleConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.network = BattleNetwork(schema, config.hidden, config.dropout, bool(config.advantage_weight))
        self._reading: dict[str, Any] = {"fields": _FIELDS, "keep": "all"}
        if config.advantage_weight:
            self._reading |= {"fields": _FIELDS + _CRITIC_FIELDS, "gamma": 1.0}
            self.objective = None  # The critic's targets move as it learns, so its loss cannot rank weights.
        self.actions = DiscreteActions(schema)
        self.optimizer = Optimizer(self.parameters(), config)

    def prepare(self, dataset: Dataset) -> None:
        self.network.measure(
            torch.cat(
                [batch["states"] for batch in sample(dataset, ["states"], self.device, frame_stack=None)]
            )
        )

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return dataset.transitions(self.config.batch_size, seed=seed, device=self.device, **self._reading)

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        scalars = self._summary(self._totals(batch))
        self.optimizer.step(scalars["loss"])
        return {name: value.detach() for name, value in scalars.items()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return tilted(self.network(states), self.config.advantage_weight or 0.0)

    def forecast(self, states: States) -> dict[str, torch.Tensor]:
        """Probabilities for the fields `wins`, `move_orders`, `kos` and `switches`."""
        outputs = self.network(states)
        binary = {name: getattr(outputs, name).sigmoid() for name in ("wins", "kos", "switches")}
        return binary | {"move_orders": outputs.move_orders.softmax(dim=1)}

    def assess(self, dataset: Dataset) -> dict[str, float]:
        batches = [self._totals(to_tensors(batch, self.device)) for batch in scan(dataset, **self._reading)]
        totals = {name: torch.stack([batch[name] for batch in batches]).sum(dim=0) for name in batches[0]}
        require_steps(int(totals["accuracy"][1]), "a known action")
        metrics = {name: float(value) for name, value in self._summary(totals).items()}
        return {
            "accuracy": metrics["accuracy"],
            "commonest_action_accuracy": commonest_accuracy(dataset),
        } | metrics

    def report(self, dataset: Dataset) -> dict[str, Any]:
        return analyze_algorithm(self, dataset) | self.assess(dataset)

    def _totals(self, batch: Batch) -> dict[str, torch.Tensor]:
        """For each metric, its sum over the steps that have its label, and their number."""
        outputs, labels = self.network(batch["states"]), imitation.teacher_labels(batch, self.actions)
        wins, orders = batch["wins"], batch["move_orders"]
        binary = nn.functional.binary_cross_entropy_with_logits
        always = torch.ones_like(labels.usable)
        order_loss = nn.functional.cross_entropy(
            outputs.move_orders, orders, ignore_index=-1, reduction="none"
        )
        logits = tilted(outputs, self.config.advantage_weight or 0.0).detach()
        per_step = {
            "accuracy": (labels.hits(logits), labels.usable),
            "policy_loss": (labels.cross_entropy(outputs.actions), labels.usable),
            # A tie, or a log without a result, has no winner to learn.
            "win_loss": (binary(outputs.wins, (wins > 0).float(), reduction="none"), wins != 0),
            "move_order_loss": (order_loss, orders >= 0),
            "ko_loss": (binary(outputs.kos, batch["kos"], reduction="none").sum(dim=1), always),
            "switch_loss": (binary(outputs.switches, batch["switches"], reduction="none").sum(dim=1), always),
        }
        if self.config.advantage_weight:
            errors = critic_errors(outputs, self._outlook(batch["next_states"]), batch["discounts"], labels)
            per_step["critic_loss"] = (errors.square(), always)
        return {
            name: torch.stack([(values * counted).sum().float(), counted.sum().float()])
            for name, (values, counted) in per_step.items()
        }

    @torch.no_grad()
    def _outlook(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outlook = self.network.eval().outlook(states)  # Without dropout.
        self.network.train(self.training)
        return outlook

    def _summary(self, totals: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        means = {name: total / count.clamp(min=1) for name, (total, count) in totals.items()}
        events = means["move_order_loss"] + means["ko_loss"] + means["switch_loss"]
        extras = self.config.win_weight * means["win_loss"] + self.config.event_weight * events
        extras = extras + _CRITIC_WEIGHT * means.get("critic_loss", 0.0)
        return means | {"loss": means["policy_loss"] + extras}


ALGORITHM = Battle
