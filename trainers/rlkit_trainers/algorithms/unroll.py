"""A latent model unrolled along the logged actions (MuZero: Schrittwieser et al., arXiv:1911.08265)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.batches.sampling import (
    distinct_steps,
    known,
    require_steps,
    sample,
    select,
    thinned_steps,
)
from rlkit_trainers.config import PolicyConfig, ThinningConfig, setting
from rlkit_trainers.networks.actions import DiscreteActions
from rlkit_trainers.networks.encoders import make_encoder, mlp
from rlkit_trainers.networks.standardiser import Scale
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.optimizer import Optimizer

FIELDS = (*imitation.FIELDS, "actions", "rewards", "returns_to_go")


@dataclass(frozen=True)
class UnrollConfig(ThinningConfig, PolicyConfig):
    updates: int = 2000
    hidden: int = setting(128, "Size of the latent state.", low=2)
    length: int = setting(6, "Steps in a sequence.", low=1)
    stride: int = setting(1, "Steps between the starts of an episode's sequences.", low=1)
    gamma: float = setting(0.99, "Discount of the values.", high=1)
    value_weight: float = setting(0.25, "Weight of the reward and the value losses beside the policy's.")
    stop_loss: float | None = setting(
        None, "Stop once the validation loss, summed over a sequence, is under this."
    )


class Unroll(PolicyAlgorithm):
    """s[0] = h(first state), policy[k] = f(s[k]) and s[k + 1] = g(s[k], logged action k).

    The loss is summed over a sequence, and its gradient runs through all of it.
    """

    name = "unroll"
    config_class = UnrollConfig
    config: UnrollConfig

    def __init__(self, config: UnrollConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.layout, self.actions = StateLayout(schema), DiscreteActions(schema)
        self.rewards, self.returns = Scale(), Scale()
        hidden = config.hidden
        self.represent = make_encoder(self.layout, schema, hidden, hidden)  # h
        self.embed_action = nn.Embedding(self.actions.count + 1, hidden)  # The last is a hidden action's.
        self.transition = mlp(2 * hidden, hidden, hidden)  # g
        self.norm = nn.LayerNorm(hidden)
        self.policy_head = mlp(hidden, hidden, self.actions.count)  # f
        self.value_head, self.reward_head = mlp(hidden, hidden, 1), nn.Linear(hidden, 1)
        self.optimizer = Optimizer(self.parameters(), config)

    @property
    def has_rewards(self) -> bool:
        return bool(self.rewards.mean != 0 or self.rewards.deviation != 0)

    def prepare(self, dataset: Dataset) -> None:
        batches = sample(dataset, FIELDS, self.device, gamma=self.config.gamma)
        self.layout.measure(self.layout.pack(batch["states"]) for batch in batches)
        self.rewards.measure([torch.tensor(dataset.column("rewards"))])  # A sample may miss sparse ones.
        self.returns.measure(batch["returns_to_go"] for batch in batches)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return thinned_steps(
            dataset, FIELDS, self.config.batch_size, seed, self.device, self.config.thin, **self._windows()
        )

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        losses = {name: values.sum(dim=1).mean() for name, values in self._losses(batch)[0].items()}
        self.optimizer.step(losses["loss"])
        return {name: loss.detach() for name, loss in losses.items()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return self.policy_head(self._first_latent(states))

    def values(self, states: States) -> torch.Tensor:
        if not self.has_rewards:
            raise UnsuitableError("This run has no values, as its dataset had no rewards.")
        return self.returns(self.value_head(self._first_latent(states))[:, 0])

    def unroll(self, states: States, steps: int) -> torch.Tensor:
        latent, chosen = self._first_latent(states), []
        for _ in range(steps):
            chosen.append(self.policy_head(latent).argmax(dim=1))
            latent = self._next_latent(latent, chosen[-1])
        return self.actions.actions(torch.stack(chosen, dim=1))

    def assess(self, dataset: Dataset) -> dict[str, float]:
        return {key: value for key, value in self.report(dataset).items() if isinstance(value, float)}

    def report(self, dataset: Dataset) -> dict[str, Any]:
        results = [
            self._losses(batch) for batch in distinct_steps(dataset, FIELDS, self.device, **self._windows())
        ]
        losses, hits, usable = zip(*results, strict=True)
        counts = torch.cat(usable).sum(dim=0)
        require_steps(int(counts.sum()), "a known and legal action")
        accuracies = (torch.cat(hits).sum(dim=0) / counts.clamp(min=1)).tolist()
        means = {
            name: torch.cat([part[name] for part in losses]).sum(dim=1).mean().item() for name in losses[0]
        }
        return means | {
            "accuracy": accuracies[0],
            "accuracy_by_unroll_step": accuracies,
            "steps": int(counts[0]),
        }

    def is_finished(self, metrics: Mapping[str, float]) -> bool:
        return self.config.stop_loss is not None and metrics["loss"] < self.config.stop_loss

    def _windows(self) -> dict[str, Any]:
        return {"length": self.config.length, "stride": self.config.stride, "gamma": self.config.gamma}

    def _first_latent(self, states: States) -> torch.Tensor:
        return self.norm(self.represent(self.layout.pack(states)))

    def _next_latent(self, latent: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return self.norm(latent + self.transition(torch.cat([latent, self.embed_action(indices)], dim=1)))

    def _losses(self, batch: Batch) -> tuple[dict[str, torch.Tensor], torch.Tensor, torch.Tensor]:
        """The losses by name, where the policy is right, and where it is judged: each [B, L]."""
        taken = torch.where(known(batch), self.actions.indices(batch["actions"]), self.actions.count)
        path = [self._first_latent(select({"states": batch["states"]}, (slice(None), 0))["states"])]
        for indices in taken.unbind(dim=1):
            path.append(self._next_latent(path[-1], indices))
        latents = torch.stack(path, dim=1)  # [B, L + 1, hidden]

        labels, logits = imitation.teacher_labels(batch, self.actions), self.policy_head(latents[:, :-1])
        losses = {"loss": labels.cross_entropy(logits)}
        if self.has_rewards:
            rewards = self.rewards(self.reward_head(latents[:, 1:])[..., 0])
            values = self.returns(self.value_head(latents[:, :-1])[..., 0])
            losses["policy_loss"] = losses["loss"]
            losses["reward_loss"] = self.rewards.error(rewards, batch["rewards"]) * known(batch)
            losses["value_loss"] = self.returns.error(values, batch["returns_to_go"]) * batch["masks"]
            losses["loss"] = losses["loss"] + self.config.value_weight * (
                losses["reward_loss"] + losses["value_loss"]
            )
        return losses, labels.hits(logits), labels.usable


ALGORITHM = Unroll
