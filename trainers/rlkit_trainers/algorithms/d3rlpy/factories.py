"""Our networks and our optimizer, in the forms that d3rlpy builds its own from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from d3rlpy.models import EncoderFactory, VectorEncoderFactory
from d3rlpy.optimizers import OptimizerFactory
from torch import nn

from rlkit_schemas import Schema
from rlkit_trainers.config import Config
from rlkit_trainers.networks.encoders import make_encoder
from rlkit_trainers.networks.states import Apply, StateLayout
from rlkit_trainers.optimizer import Optimizer


class Encoders(EncoderFactory):
    """From packed states to `hidden` features: d3rlpy's layers for a vector, and ours for a grid."""

    def __init__(self, layout: StateLayout, schema: Schema, hidden: int) -> None:
        self.layout, self.hidden = layout, hidden
        self._grid_encoder = partial(make_encoder, layout, schema, hidden, hidden)

    def create(self, observation_shape: Any) -> Any:
        if self.layout.is_grid:
            return nn.Sequential(self._grid_encoder(), nn.GELU())
        layers = VectorEncoderFactory([self.hidden] * 2).create(observation_shape)
        return nn.Sequential(Apply(self.layout.normalise), layers)

    def create_with_action(
        self, observation_shape: Any, action_size: int, discrete_action: bool = False
    ) -> Any:
        grid = self.layout.is_grid
        layers = VectorEncoderFactory([self.hidden] * 2).create_with_action(
            (self.hidden,) if grid else observation_shape, action_size, discrete_action
        )
        return _WithAction(self.create(observation_shape) if grid else Apply(self.layout.normalise), layers)


class _WithAction(nn.Module):
    def __init__(self, states: nn.Module, layers: nn.Module) -> None:
        super().__init__()
        self.states, self.layers = states, layers

    def forward(self, packed: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        return self.layers(self.states(packed), actions)


class Optimizers(OptimizerFactory):
    """Ours, which `fit` schedules and checkpoints, and which refuses a NaN before it reaches a weight."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config

    def create(self, named_modules: Iterable[tuple[str, nn.Module]], lr: float, compiled: bool) -> Any:
        parameters = dict.fromkeys(p for _, module in named_modules for p in module.parameters())
        optimizer = Optimizer(parameters, self.config)
        optimizer.learning_rate = lr
        return Stepper(optimizer)


@dataclass(frozen=True)
class Stepper:
    """The calls that d3rlpy makes to an optimizer."""

    optimizer: Optimizer

    @property
    def optim(self) -> torch.optim.Optimizer:
        return self.optimizer.adam

    def zero_grad(self) -> None:
        self.optim.zero_grad()

    def step(self) -> None:
        self.optimizer.descend()
