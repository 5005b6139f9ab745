"""Feed-forward networks from packed states to a few outputs, chosen to suit the schema."""

import math

import torch
from torch import nn

from rlkit_schemas import Schema
from rlkit_trainers.networks.agent_grid.tokens import MoveTokens, move_layers
from rlkit_trainers.networks.states import Apply, Entry, StateLayout
from rlkit_trainers.networks.tokens import EntryTokens, PatchTokens, Tokens, VectorTokens

CONV_CHANNELS = 32
MAX_CONV_SIDE = 9  # Larger grids are halved until they fit.


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, hidden), nn.GELU(), nn.Linear(hidden, outputs)
    )


def make_encoder(layout: StateLayout, schema: Schema, hidden: int, outputs: int) -> nn.Module:
    """A network from packed states to [B, outputs]."""
    if MoveTokens.suits(layout, schema):
        tokens = MoveTokens(layout, hidden // 2, schema)
        flat = nn.Linear(tokens.count * tokens.width, outputs)
        return nn.Sequential(tokens, *move_layers(tokens.moves, tokens.width), nn.Flatten(), flat)
    if layout.entries:
        return _DictEncoder(layout, hidden, outputs)
    return (
        _GridEncoder(layout, hidden, outputs) if layout.is_grid else _VectorEncoder(layout, hidden, outputs)
    )


def make_tokens(layout: StateLayout, schema: Schema, width: int) -> Tokens:
    if MoveTokens.suits(layout, schema):
        return MoveTokens(layout, width, schema)
    if layout.has_image and layout.entries:
        return EntryTokens(layout, width)
    return PatchTokens(layout, width) if layout.is_grid else VectorTokens(layout, width)


class _DictEncoder(nn.Module):
    """Convolutions for each image and an MLP for each vector, and then layers that read them together."""

    def __init__(self, layout: StateLayout, hidden: int, outputs: int) -> None:
        super().__init__()
        self.summary = ", ".join(
            f"{_GridEncoder.summary if entry.is_grid else _VectorEncoder.summary} for {path}"
            for path, entry in layout.entries.items()
        )
        self.entries = nn.ModuleList(
            _GridEncoder(entry, hidden, hidden)
            if entry.is_grid
            else nn.Sequential(Apply(entry.normalise), *_two_layers(entry.shape[0], hidden, hidden))
            for entry in layout.entries.values()
        )
        self.head = nn.Sequential(nn.GELU(), *_two_layers(len(self.entries) * hidden, hidden, outputs))

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return self.head(torch.cat([encoder(packed) for encoder in self.entries], dim=1))


def _two_layers(inputs: int, hidden: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs)]


class _VectorEncoder(nn.Module):
    summary = "an MLP"

    def __init__(self, layout: StateLayout, hidden: int, outputs: int) -> None:
        super().__init__()
        self.normalise = layout.normalise
        self.layers = mlp(layout.shape[0], hidden, outputs)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return self.layers(self.normalise(packed))


class _GridEncoder(nn.Module):
    """Convolutions, read both cell by cell and pooled. Each channel's centre of mass says where it is."""

    summary = "convolutions"

    def __init__(self, layout: StateLayout | Entry, hidden: int, outputs: int) -> None:
        super().__init__()
        self.normalise = layout.normalise
        channels, *sides = layout.shape
        layers: list[nn.Module] = []
        while len(layers) < 4 or max(sides) > MAX_CONV_SIDE:
            stride = 2 if max(sides) > MAX_CONV_SIDE * (1 if layers else 2) else 1
            layers += [
                nn.Conv2d(CONV_CHANNELS if layers else channels, CONV_CHANNELS, 3, stride, 1),
                nn.ReLU(),
            ]
            sides = [math.ceil(side / stride) for side in sides]
        self.convolutions = nn.Sequential(*layers)
        self.by_cell = nn.Linear(CONV_CHANNELS * math.prod(sides), hidden)
        self.head = mlp(hidden + CONV_CHANNELS + 2 * channels, hidden, outputs)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        grid = self.normalise(packed)
        maps = self.convolutions(grid)
        centres = []
        for mass in (grid.abs().sum(dim=3), grid.abs().sum(dim=2)):
            places = torch.arange(mass.shape[-1], device=grid.device) - (mass.shape[-1] - 1) / 2
            centres.append((mass @ places) / (mass.sum(dim=-1) + 1e-6) / math.sqrt(len(places)) * 3)
        return self.head(torch.cat([self.by_cell(maps.flatten(1)), maps.amax(dim=(2, 3)), *centres], dim=1))
