"""Our networks and our optimizer, in the forms that d3rlpy builds its own from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from d3rlpy.models import EncoderFactory, VectorEncoderFactory
from d3rlpy.optimizers import OptimizerFactory
from torch import nn

from rlkit_data.errors import SettingError
from rlkit_schemas import Schema
from rlkit_trainers.config import Config
from rlkit_trainers.networks.encoders import make_encoder
from rlkit_trainers.networks.own import OwnNetwork
from rlkit_trainers.networks.states import Apply, StateLayout
from rlkit_trainers.optimizer import Optimizer


class Encoders(EncoderFactory):
    """From packed states to `hidden` features: d3rlpy's layers for a vector, and ours for a grid."""

    def __init__(
        self, layout: StateLayout, schema: Schema, hidden: int, layers: int, layer_norm: bool = False
    ) -> None:
        self.layout, self.hidden = layout, hidden
        self._layers = VectorEncoderFactory([hidden] * layers, use_layer_norm=layer_norm)
        self._grid_encoder = partial(make_encoder, layout, schema, hidden, hidden)

    def create(self, observation_shape: Any) -> Any:
        if self.layout.has_image:
            return nn.Sequential(self._grid_encoder(), nn.GELU())
        layers = self._layers.create(observation_shape)
        return nn.Sequential(Apply(self.layout.normalise), layers)

    def create_with_action(
        self, observation_shape: Any, action_size: int, discrete_action: bool = False
    ) -> Any:
        grid = self.layout.has_image
        layers = self._layers.create_with_action(
            (self.hidden,) if grid else observation_shape, action_size, discrete_action
        )
        return _WithAction(self.create(observation_shape) if grid else Apply(self.layout.normalise), layers)


class OwnEncoders(EncoderFactory):
    """The user's network as a whole policy or Q-function, once `remove_heads` has been at them."""

    def __init__(self, layout: StateLayout, schema: Schema, make: Any) -> None:
        if layout.frames > 1:
            raise SettingError("d3rlpy gives a network of your own no history. Leave it out, or train bc.")
        self._unpack, self._build = layout.unpack, partial(OwnNetwork, make, schema)

    def create(self, observation_shape: Any) -> Any:
        return _OwnEncoder(Apply(self._unpack), self._build())

    def create_with_action(self, *arguments: Any, **options: Any) -> Any:
        raise SettingError(
            "This algorithm's actor reads an action beside the state, so it takes no network of your own. "
            "Give it to d3rlpy:iql or d3rlpy:td3+bc."
        )

    @staticmethod
    def remove_heads(networks: nn.Module) -> None:
        """d3rlpy puts a linear layer after every encoder, but the user's already gives the outputs."""
        for module in list(networks.modules()):
            if isinstance(getattr(module, "_encoder", None), _OwnEncoder):
                setattr(module, "_mu" if hasattr(module, "_mu") else "_fc", nn.Identity())


class _OwnEncoder(nn.Sequential):
    pass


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
