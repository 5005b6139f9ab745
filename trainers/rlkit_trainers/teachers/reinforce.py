"""REINFORCE (Williams, 1992). From a log, with the correction of Chen et al., arXiv:1812.02353."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from rlkit_data import Dataset, returns
from rlkit_data.errors import UnsuitableError
from rlkit_data.recording.steps import stack
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches
from rlkit_trainers.batches.sampling import every_step, to_tensors
from rlkit_trainers.config import setting
from rlkit_trainers.optimizer import Optimizer
from rlkit_trainers.teachers import actor
from rlkit_trainers.teachers.actor import Actor, legal, mean_over
from rlkit_trainers.teachers.runner import EnvRunner
from rlkit_trainers.teachers.teacher import TeacherConfig

FIELDS = (*actor.FIELDS, "returns_to_go", "behavior_probabilities")


@dataclass(frozen=True)
class ReinforceConfig(TeacherConfig):
    offline_only: ClassVar[tuple[str, ...]] = (*TeacherConfig.offline_only, "batch_size", "max_ratio")

    steps: int = 500_000
    validate_every: int = 4000
    batch_size: int = 256
    learning_rate: float = 3e-3
    entropy: float = setting(0.01, "Weight of the bonus for staying undecided.")
    max_ratio: float = setting(10.0, "Cap on an action's probability over the logger's.", low=1)


class Reinforce(Actor):
    """The policy gradient, with the batch's mean return as its baseline.

    Playing, each update learns from --envs whole episodes. A dataset needs `behavior_probabilities`, as
    `collect` stores them, or the reward of every action in `action_rewards`.
    """

    name = "reinforce"
    config_class = ReinforceConfig
    config: ReinforceConfig

    def __init__(self, config: ReinforceConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.optimizer = Optimizer(self.actor.parameters(), config)

    def experience(self, runner: EnvRunner) -> Iterator[Batch]:
        while True:
            plays = [runner.start() for _ in range(self.config.envs)]
            episodes: dict[int, list[dict[str, Any]]] = {play.seed: [] for play in plays}
            while active := [play for play in plays if not play.done]:
                for play, action in zip(active, self.explore(active), strict=True):
                    episodes[play.seed].append(runner.step(play, action))
            batch = stack([step for steps in episodes.values() for step in steps])
            batch["returns_to_go"] = returns.monte_carlo(
                batch["rewards"], batch["terminations"], batch["truncations"], self.config.gamma
            )
            yield to_tensors(batch, self.device)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        if not dataset.schema.fields.keys() & {"behavior_probabilities", "action_rewards"}:
            raise UnsuitableError(
                "it has neither 'behavior_probabilities' nor 'action_rewards'. Log one of them, as "
                "`collect --explore` does, or train discrete-sac, which needs neither."
            )
        config = self.config
        return every_step(
            dataset, FIELDS, config.batch_size, seed, self.device, keep="all", gamma=config.gamma
        )

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        log_policy, rows = self.log_policy(batch["states"], batch.get("action_masks")), self.usable(batch)
        policy = log_policy.exp()
        if "action_rewards" in batch:  # The expectation over the actions needs no sample and no correction.
            rewards = legal(batch, batch["action_rewards"])
            gain = (policy * rewards).sum(dim=1) / _spread(rewards[rows])
        else:
            taken = log_policy.gather(1, self.actions.indices(batch["actions"])[:, None])[:, 0]
            outcomes = batch["returns_to_go"]
            weights = (outcomes - mean_over(rows, outcomes)) / _spread(outcomes[rows])
            if "behavior_probabilities" in batch:
                ratios = taken.detach().exp() / batch["behavior_probabilities"]
                weights = weights * torch.where(rows, ratios, 0).clamp(max=self.config.max_ratio)
            gain = weights * taken
        entropy = mean_over(rows, -(policy * log_policy).sum(dim=1))
        loss = -mean_over(rows, gain) - self.config.entropy * entropy
        self.optimizer.step(loss)
        return {"loss": loss.detach(), "entropy": entropy.detach()}


def _spread(values: torch.Tensor) -> torch.Tensor | float:
    """The standard deviation, or 1 where there is none."""
    deviation = values.float().std(correction=0) if values.numel() else 0.0
    return deviation if deviation > 1e-8 else 1.0


ALGORITHM = Reinforce
