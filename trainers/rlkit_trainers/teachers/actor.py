"""What REINFORCE and discrete SAC share: a softmax over the legal actions, from a network of your choice."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_data.recording.steps import stack
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, States
from rlkit_trainers.batches.sampling import known, mean_or_zero, require_steps, scan, to_tensors
from rlkit_trainers.networks.actions import DiscreteActions, mask_logits
from rlkit_trainers.networks.encoders import make_encoder
from rlkit_trainers.networks.own import OwnNetwork
from rlkit_trainers.networks.states import Apply
from rlkit_trainers.play.episodes import Play, masks_in
from rlkit_trainers.teachers.teacher import Teacher, TeacherConfig

FIELDS = ("states", "actions", "action_masks", "action_known", "action_rewards")


class Actor(Teacher):
    """Learns by playing, or from a dataset.

    Where actions do not change what comes next, a log can hold the reward of every action, in the field
    `action_rewards` [T, A]. Then all actions are learnt from at each step, and validation is exact.
    """

    takes_network = True

    def __init__(self, config: TeacherConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.actions = DiscreteActions(schema)
        if (spec := schema.fields.get("action_rewards")) is not None:
            if spec.shape != (self.actions.count,):
                raise UnsuitableError(
                    f"field 'action_rewards' is {spec}, but there are {self.actions.count} actions. "
                    "Store one each."
                )
            self.objective, self.maximise = "mean_reward", True
        self.actor = self.make_actor() if config.make_network is None else self.default_network()

    def make_actor(self) -> nn.Module:
        """A network from a batch of states, as logged, to logits [B, A]. Override it for your own."""
        return self.default_network()

    def default_network(self) -> nn.Module:
        """The one that `network=` builds, or else ours."""
        if self.config.make_network is not None:
            return OwnNetwork(self.config.make_network, self.schema)
        encoder = make_encoder(self.layout, self.schema, self.config.hidden, self.actions.count)
        return nn.Sequential(Apply(self.layout.pack), encoder)

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return self.actor(states)

    def log_policy(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        """[B, A] log-probabilities. Those of illegal actions are finite, and their exp is exactly 0."""
        return mask_logits(self.actor(states), action_masks).log_softmax(dim=1)

    @torch.no_grad()
    def explore(self, plays: Sequence[Play]) -> Sequence[Any]:
        """A player that samples from the policy, and notes the probability of each action."""
        masks, given = masks_in(plays), {"states": stack([play.stacked_state for play in plays])}
        batch = to_tensors(given if masks is None else given | {"action_masks": masks}, self.device)
        probabilities = self.log_policy(batch["states"], batch.get("action_masks")).exp()
        indices = probabilities.multinomial(1)
        for play, probability in zip(plays, probabilities.gather(1, indices)[:, 0].tolist(), strict=True):
            play.notes["behavior_probabilities"] = probability
        return list(self.actions.actions(indices[:, 0]).cpu().numpy())

    def usable(self, batch: Batch) -> torch.Tensor:
        """[B] bool: the steps whose action is known and legal."""
        taken = self.actions.indices(batch["actions"])[:, None]
        rows = known(batch) if "step" in batch else torch.ones_like(taken[:, 0], dtype=torch.bool)
        return rows & batch["action_masks"].gather(1, taken)[:, 0] if "action_masks" in batch else rows

    def assess(self, dataset: Dataset) -> dict[str, float]:
        """With `action_rewards`, `mean_reward` is what the greedy policy would have earned for each step."""
        if "action_rewards" not in dataset.schema.fields:
            return super().assess(dataset)
        earned = []
        for rows in scan(dataset, FIELDS):
            batch = to_tensors(rows, self.device)
            best = mask_logits(self.actor(batch["states"]), batch.get("action_masks")).argmax(1, keepdim=True)
            earned.append(batch["action_rewards"].gather(1, best)[self.usable(batch)])
        require_steps(sum(map(len, earned)), "a known and legal action")
        return {"mean_reward": torch.cat(earned).cpu().double().mean().item()}


def legal(batch: Batch, values: torch.Tensor) -> torch.Tensor:
    """`values` [B, A], with 0 for the illegal actions, whatever stood there."""
    return torch.where(batch["action_masks"], values, 0) if "action_masks" in batch else values


def mean_over(rows: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """The mean of `values` [B] where `rows` is true, or 0 if it is nowhere."""
    return mean_or_zero(values[rows])
