"""A teacher's episodes, as the environment that stable-baselines3 expects."""

from typing import Any

import gymnasium
import numpy as np
import torch

from rlkit_data.recording.steps import stack
from rlkit_schemas import Box, Schema
from rlkit_trainers.algorithm import States
from rlkit_trainers.batches.sampling import to_tensors
from rlkit_trainers.networks.actions import ContinuousActions, any_actions
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.play.episodes import Play, random_action
from rlkit_trainers.teachers.runner import EnvRunner

UNBOUNDED = 1e6  # stable-baselines3 takes only finite bounds.


class Codec(torch.nn.Module):
    """Any schema in the two spaces that all of stable-baselines3 knows.

    States become one float array. Actions become a number from 0, or a vector within [-1, 1].
    """

    def __init__(self, layout: StateLayout, schema: Schema) -> None:
        super().__init__()
        self.pack, self.normalise, self.has_image = layout.pack, layout.normalise, layout.has_image
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, layout.shape)
        self.actions, space = any_actions(schema), schema.action_space
        self.is_bounded = not isinstance(space, Box) or None not in (space.low, space.high)
        self.action_space: gymnasium.Space = gymnasium.spaces.Discrete(self.actions.count)
        if isinstance(self.actions, ContinuousActions):
            limit = 1 if self.is_bounded else UNBOUNDED
            self.action_space = gymnasium.spaces.Box(-limit, limit, (self.actions.count,))
            if self.is_bounded:
                self.actions.measure(self.actions.bounds)  # The two bounds have the mean 0 and the spread 1.

    def observe(self, states: States) -> torch.Tensor:
        packed = self.pack(states)
        return packed if self.has_image else self.normalise(packed)  # Our encoders do that themselves.

    def observe_one(self, state: Any) -> np.ndarray:
        return self.observe(to_tensors(stack([{"states": state}]), torch.device("cpu"))["states"])[0].numpy()

    def action(self, output: Any) -> Any:
        """The environment's action for one of `action_space`."""
        return self.actions.actions(torch.as_tensor(output)[None]).numpy()[0]


class SB3Env(gymnasium.Env):
    """Plays one of the runner's episodes after another.

    stable-baselines3 knows no masks, so an illegal action is replaced by a random legal one. To the learner,
    that is just what the action does.
    """

    runner: EnvRunner
    play: Play

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self.observation_space, self.action_space = codec.observation_space, codec.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.play = self.runner.start()
        return self.codec.observe_one(self.play.stacked_state), {}

    def step(self, action: Any) -> Any:
        mask = self.play.action_mask
        chosen = self.codec.action(action) if mask is None or mask[action] else random_action(self.play)
        step = self.runner.step(self.play, chosen)
        state = self.codec.observe_one(self.play.stacked_state)
        return state, step["rewards"], step["terminations"], step["truncations"], {}
