"""DQN, A2C, PPO and SAC from stable-baselines3. Its own files are pickles, so only the weights are kept."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

from rlkit_data.errors import DivergenceError, UnsuitableError
from rlkit_schemas import Box, Schema
from rlkit_trainers.algorithm import Batch, States
from rlkit_trainers.config import setting
from rlkit_trainers.networks.actions import DiscreteActions
from rlkit_trainers.networks.encoders import make_encoder
from rlkit_trainers.play.episodes import episode_seed
from rlkit_trainers.teachers.runner import EnvRunner
from rlkit_trainers.teachers.sb3.adapter import Codec, SB3Env
from rlkit_trainers.teachers.teacher import Teacher, TeacherConfig


@dataclass(frozen=True)
class SB3Config(TeacherConfig):
    offline_only: ClassVar[tuple[str, ...]] = (*TeacherConfig.offline_only, "schedule", "weight_decay")

    learning_rate: float = setting(1e-3, "The optimizer's learning rate.", low=1e-12)
    round_steps: int = setting(
        32, "Steps that each of the --envs plays between two rounds of learning.", low=2
    )


class SB3Teacher(Teacher):
    """One `update` is one round of the library's own `learn`, which plays too. So batches are empty."""

    config: SB3Config
    library_class: ClassVar[Any]
    logged: ClassVar[tuple[str, ...]]
    """The library's training metrics to keep."""

    def __init__(self, config: SB3Config, schema: Schema) -> None:
        super().__init__(config, schema)
        self.codec = Codec(self.layout, schema)
        self.envs = self.make_envs()
        network: dict[str, Any] = {"net_arch": [config.hidden] * 2}
        if self.layout.has_image:
            encoder = partial(make_encoder, self.layout, schema, config.hidden, config.hidden)
            network["features_extractor_class"] = partial(_Features, encoder=encoder, width=config.hidden)
        self.model = self.library_class(
            "MlpPolicy",
            DummyVecEnv([partial(lambda env: env, env) for env in self.envs]),
            learning_rate=config.learning_rate,
            gamma=config.gamma,
            policy_kwargs=network,
            device="cpu",
            **self.arguments(),
        )
        self.model.set_logger(Logger(None, []))
        self.policy = self.model.policy

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Those of `library_class` that are its own. Raises `UnsuitableError` if the actions will not do."""

    def make_envs(self) -> Sequence[SB3Env]:
        return [SB3Env(self.codec) for _ in range(self.config.envs)]

    def experience(self, runner: EnvRunner) -> Iterator[Batch]:
        for env in self.envs:
            env.runner = runner
        self.model.set_random_seed(episode_seed(runner.seed, runner.steps) % 2**32)
        while True:
            yield {}

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        try:
            steps = self.config.envs * self.config.round_steps
            self.model.learn(steps, log_interval=None, reset_num_timesteps=False)
        except ValueError:  # torch's distributions refuse NaN.
            self._check_finite()
            raise
        self._check_finite()
        values = self.model.logger.name_to_value
        return {
            name: torch.tensor(values[f"train/{name}"]) for name in self.logged if f"train/{name}" in values
        }

    def _check_finite(self) -> None:
        if not math.isfinite(sum(weights.detach().square().sum().item() for weights in self.parameters())):
            raise DivergenceError("the weights are no longer finite")


class _Features(BaseFeaturesExtractor):
    def __init__(self, observation_space: Any, encoder: Any, width: int) -> None:
        super().__init__(observation_space, width)
        self.encoder = encoder()

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return self.encoder(packed).relu()


@dataclass(frozen=True)
class A2CConfig(SB3Config):
    offline_only: ClassVar[tuple[str, ...]] = (*SB3Config.offline_only, "batch_size")

    steps: int = 300_000
    round_steps: int = 16
    entropy: float = setting(0.0, "Weight of the bonus for staying undecided.")
    gae_lambda: float = setting(1.0, "0 trusts the critic after one step, and 1 not before the last.", high=1)


class A2C(SB3Teacher):
    """Advantage actor-critic (Mnih et al., arXiv:1602.01783), for any actions."""

    name, config_class = "a2c", A2CConfig
    library_class: ClassVar[Any] = sb3.A2C
    config: A2CConfig
    logged = ("value_loss", "entropy_loss")

    def arguments(self) -> dict[str, Any]:
        config = self.config
        return {"n_steps": config.round_steps, "ent_coef": config.entropy, "gae_lambda": config.gae_lambda}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        distribution = self.policy.get_distribution(self.codec.observe(states)).distribution
        if isinstance(self.codec.actions, DiscreteActions):
            return distribution.logits
        return self.codec.actions.actions(distribution.mean)

    def values(self, states: States) -> torch.Tensor:
        return self.policy.predict_values(self.codec.observe(states))[:, 0]


@dataclass(frozen=True)
class PPOConfig(A2CConfig):
    offline_only: ClassVar[tuple[str, ...]] = SB3Config.offline_only

    steps: int = 200_000
    validate_every: int = 1000
    round_steps: int = 128
    batch_size: int = setting(256, "Rows in a gradient step.", low=2)
    gae_lambda: float = 0.95
    passes: int = setting(10, "Passes over each round's steps.", low=1)
    clip: float = setting(
        0.2, "How far a round may move an action's probability, as a share of it.", low=1e-6
    )


class PPO(A2C):
    """Proximal policy optimisation (Schulman et al., arXiv:1707.06347), for any actions."""

    name, config_class, library_class = "ppo", PPOConfig, sb3.PPO
    config: PPOConfig

    def arguments(self) -> dict[str, Any]:
        config = self.config
        own = {"batch_size": config.batch_size, "n_epochs": config.passes, "clip_range": config.clip}
        return super().arguments() | own


@dataclass(frozen=True)
class ReplayingConfig(SB3Config):
    envs: int = 4
    buffer_size: int = setting(100_000, "Latest transitions to learn from.", low=1)
    warm_up: int = setting(1000, "Steps of random play before learning starts.")
    updates_per_step: float = setting(0.5, "Gradient steps for each step of the environment.")

    def replay_arguments(self) -> dict[str, Any]:
        return {
            "buffer_size": max(min(self.buffer_size, self.steps), self.envs),
            "learning_starts": self.warm_up,
            "batch_size": self.batch_size,
            "train_freq": self.round_steps,
            "gradient_steps": math.ceil(self.updates_per_step * self.envs * self.round_steps),
        }


@dataclass(frozen=True)
class DQNConfig(ReplayingConfig):
    validate_every: int = 1000
    round_steps: int = 64
    updates_per_step: float = 0.25
    hidden: int = 128
    n_step: int = setting(5, "Rewards that a target sums before it trusts Q.", low=1)
    exploration_steps: int = setting(8000, "Steps over which epsilon falls from 1 to its last value.", low=1)
    epsilon: float = setting(0.04, "The last chance of a random action.", high=1)


class DQN(SB3Teacher):
    """Deep Q-learning (Mnih et al., 2015), for discrete actions. The target network is copied each round."""

    name, config_class, library_class = "dqn", DQNConfig, sb3.DQN
    config: DQNConfig
    logged = ("loss",)

    def arguments(self) -> dict[str, Any]:
        DiscreteActions(self.schema)
        interval = self.config.envs * self.config.round_steps
        return self.config.replay_arguments() | {
            "target_update_interval": interval,
            "n_steps": self.config.n_step,
        }

    def experience(self, runner: EnvRunner) -> Iterator[Batch]:
        config = self.config  # The library's own schedule would start again with each round.
        self.model.exploration_schedule = lambda _: max(
            config.epsilon, 1 - runner.steps / config.exploration_steps
        )
        return super().experience(runner)

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return self.policy.q_net(self.codec.observe(states))

    def values(self, states: States) -> torch.Tensor:
        return self.decide(states, None).amax(dim=1)


@dataclass(frozen=True)
class SACConfig(ReplayingConfig):
    steps: int = 10_000
    validate_every: int = 250
    round_steps: int = 8
    learning_rate: float = 2e-3
    gamma: float = 0.98
    target_rate: float = setting(0.02, "How fast the target critics follow.", high=1)
    temperature: float = setting(0.1, "The weight of entropy at first. It is then learnt.", low=1e-9)


class SAC(SB3Teacher):
    """Soft actor-critic (Haarnoja et al., arXiv:1812.05905), for continuous actions within bounds."""

    name, config_class, library_class = "sac", SACConfig, sb3.SAC
    config: SACConfig
    logged = ("critic_loss", "ent_coef")

    def arguments(self) -> dict[str, Any]:
        if not isinstance(self.schema.action_space, Box):
            raise UnsuitableError("its actions are discrete. Teach discrete-sac, dqn or ppo.")
        if not self.codec.is_bounded:
            raise UnsuitableError("its actions have no bounds. Give them some, or teach ppo.")
        own = {"tau": self.config.target_rate, "ent_coef": f"auto_{self.config.temperature}"}
        return self.config.replay_arguments() | own

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return self.codec.actions.actions(self.policy.actor(self.codec.observe(states), deterministic=True))
