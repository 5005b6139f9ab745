"""Networks from a normalised state and an action's features to the state's change, reward and termination."""

import torch
from torch import nn

from rlkit_trainers.networks.encoders import mlp

DILATIONS = (1, 2, 4, 1)  # With the first layer, a cell sees 9 cells in each direction.
OUTCOMES = 2  # The standardised reward, and the logit of termination.


class VectorDynamics(nn.Module):
    def __init__(self, size: int, actions: int, hidden: int) -> None:
        super().__init__()
        self.change, self.outcome = mlp(size + actions, hidden, size), mlp(size + actions, hidden, OUTCOMES)

    def forward(self, states: torch.Tensor, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The change [B, D] and the outcomes [B, 2]."""
        inputs = torch.cat([states, actions], dim=1)
        return self.change(inputs), self.outcome(inputs)


class GridDynamics(nn.Module):
    """Residual convolutions at the grid's full resolution.

    Where `agent_channel` is known, the action enters at the agent's cell. Otherwise it scales and shifts
    the first layer's features everywhere.
    """

    def __init__(
        self, shape: tuple[int, ...], actions: int, hidden: int, channels: int, agent_channel: int | None
    ) -> None:
        super().__init__()
        self.agent_channel = agent_channel
        self.stem = nn.Conv2d(shape[0] + (0 if agent_channel is None else actions), channels, 3, padding=1)
        self.modulate = nn.Linear(actions, 2 * channels) if agent_channel is None else None
        self.places = nn.Parameter(torch.zeros(*shape[1:], channels))
        self.layers = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.change = nn.Conv2d(channels, shape[0], 1, bias=False)
        nn.init.zeros_(self.change.weight)  # Training starts from copying the state.
        self.outcome = mlp(2 * channels + actions, hidden, OUTCOMES)

    def forward(self, states: torch.Tensor, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The change [B, C, X, Y] and the outcomes [B, 2]."""
        focus = torch.ones_like(states[:, :1])
        if self.agent_channel is not None:
            focus = states[:, self.agent_channel, None].clamp(min=0)
            states = torch.cat([states, 3 * focus * actions[..., None, None]], dim=1)
        maps = self.stem(states.contiguous(memory_format=torch.channels_last)) + self.places.permute(2, 0, 1)
        if self.modulate is not None:
            scale, shift = self.modulate(actions)[..., None, None].chunk(2, dim=1)
            maps = maps * (1 + 3 * scale) + shift * 0.1
        maps = maps.relu()
        for layer in self.layers:
            maps = maps + layer(maps).relu()
        cells = maps.permute(0, 2, 3, 1).flatten(1, 2)  # [B, X * Y, C]
        weights = focus.flatten(2)  # [B, 1, X * Y]
        at_focus = (weights @ cells)[:, 0] / weights.sum(dim=2).clamp(min=1)
        return self.change(maps), self.outcome(torch.cat([at_focus, cells.max(dim=1).values, actions], dim=1))
