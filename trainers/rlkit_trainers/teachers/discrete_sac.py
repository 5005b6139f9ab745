"""Soft actor-critic for discrete actions (Christodoulou, arXiv:1910.07207)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_data.recording.steps import stack
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches, States
from rlkit_trainers.batches.replay_buffer import ReplayBuffer
from rlkit_trainers.batches.sampling import every_step, to_tensors
from rlkit_trainers.config import setting
from rlkit_trainers.networks.actions import mask_logits
from rlkit_trainers.optimizer import Optimizer, follow
from rlkit_trainers.teachers import actor
from rlkit_trainers.teachers.actor import Actor, legal, mean_over
from rlkit_trainers.teachers.runner import EnvRunner
from rlkit_trainers.teachers.teacher import TeacherConfig

FIELDS = (*actor.FIELDS, "rewards", "discounts", "next_states", "next_action_masks")


@dataclass(frozen=True)
class DiscreteSACConfig(TeacherConfig):
    offline_only: ClassVar[tuple[str, ...]] = (*TeacherConfig.offline_only, "conservatism")
    online_only: ClassVar[tuple[str, ...]] = (*TeacherConfig.online_only, "buffer_size")

    learning_rate: float = 2e-3
    buffer_size: int = setting(100_000, "Latest transitions to learn from.", low=1)
    target_rate: float = setting(0.02, "How fast the target critics follow.", high=1)
    target_entropy: float = setting(0.5, "Entropy to hold, as a share of ln(legal actions).", high=1)
    temperature: float = setting(0.2, "The weight of entropy at first. It is then learnt.", low=1e-9)
    conservatism: float = setting(0.5, "Weight of the penalty on Q for actions that the log did not take.")


class DiscreteSAC(Actor):
    """Discrete soft actor-critic: twin critics, and a temperature that holds the policy's entropy.

    Playing, one update follows each step of the --envs episodes. From a dataset, Q is held down on the
    actions that the log did not take, as in CQL, unless `action_rewards` tells of them all.
    """

    name = "discrete-sac"
    config_class = DiscreteSACConfig
    config: DiscreteSACConfig

    def __init__(self, config: DiscreteSACConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.critics, self.targets = (nn.ModuleList(self.make_critic() for _ in range(2)) for _ in range(2))
        self.targets.requires_grad_(False).load_state_dict(self.critics.state_dict())
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.temperature)))
        self.critic_optimizer = Optimizer(self.critics.parameters(), config)
        self.actor_optimizer = Optimizer([*self.actor.parameters(), self.log_temperature], config)
        self.memory = ReplayBuffer(config.buffer_size)  # Checkpoints know it by this name.
        self._conservatism = 0.0  # Playing corrects a Q that is too high, by trying the action.

    def make_critic(self) -> nn.Module:
        """A network from a batch of states, as they are logged, to Q [B, A]. Override it for your own."""
        return self.default_network()

    def experience(self, runner: EnvRunner) -> Iterator[Batch]:
        plays = [runner.start() for _ in range(self.config.envs)]
        while True:
            actions = self.explore(plays)
            batch = stack([runner.step(play, action) for play, action in zip(plays, actions, strict=True)])
            batch["discounts"] = self.config.gamma * ~batch["terminations"]
            self.memory.add(to_tensors(batch, self.device))
            plays = [runner.start() if play.done else play for play in plays]
            yield self.memory.draw(self.config.batch_size, self.device)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        config, self._conservatism = self.config, self.config.conservatism
        return every_step(dataset, FIELDS, config.batch_size, seed, self.device, gamma=config.gamma)

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        states, masks, rows = batch["states"], batch.get("action_masks"), self.usable(batch)
        temperature = self.log_temperature.detach().exp()
        with torch.no_grad():
            ahead = batch["discounts"] * self._soft_values(
                batch["next_states"], batch.get("next_action_masks")
            )
        q = torch.stack([critic(states) for critic in self.critics])  # [2, B, A]
        if "action_rewards" in batch:
            errors = legal(batch, q - legal(batch, batch["action_rewards"]) - ahead[:, None]).square().mean(2)
        else:
            taken = q.gather(2, self.actions.indices(batch["actions"]).expand(2, -1)[..., None])[..., 0]
            errors = (taken - batch["rewards"] - ahead).square()
            if self._conservatism:  # Kumar et al., arXiv:2006.04779
                errors = errors + self._conservatism * (mask_logits(q, masks).logsumexp(dim=2) - taken)
        critic_loss = mean_over(rows, errors.sum(dim=0))
        self.critic_optimizer.step(critic_loss)
        follow(self.targets, self.critics, self.config.target_rate)

        log_policy = self.log_policy(states, masks)
        entropy = mean_over(rows, -(log_policy.exp() * log_policy).sum(dim=1))
        expected_q = mean_over(rows, (log_policy.exp() * q.detach().amin(dim=0)).sum(dim=1))
        # A discrete entropy lies between 0 and ln(legal actions), so the target must too.
        most = mean_over(rows, legal(batch, torch.ones_like(log_policy)).sum(dim=1).log())
        surplus = entropy.detach() - self.config.target_entropy * most
        self.actor_optimizer.step(self.log_temperature * surplus - expected_q - temperature * entropy)
        scalars = {
            "critic_loss": critic_loss,
            "q": expected_q,
            "entropy": entropy,
            "temperature": temperature,
        }
        return {name: value.detach() for name, value in scalars.items()}

    def values(self, states: States) -> torch.Tensor:
        q = torch.stack([critic(states) for critic in self.critics]).amin(dim=0)
        return (self.log_policy(states, None).exp() * q).sum(dim=1)

    def _soft_values(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        """[B]: V(s) = sum over a of pi(a|s) * (min Q_target(s, a) - temperature * ln pi(a|s))."""
        log_policy = self.log_policy(states, action_masks)
        policy, q = log_policy.exp(), torch.stack([target(states) for target in self.targets]).amin(dim=0)
        return (policy * q).sum(dim=1) - self.log_temperature.exp() * (policy * log_policy).sum(dim=1)


ALGORITHM = DiscreteSAC
