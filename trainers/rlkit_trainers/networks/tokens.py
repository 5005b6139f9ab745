"""Packed states as tokens [B, N, W] that keep where things are, and the way back from tokens to actions."""

import math

import torch
from torch import nn

from rlkit_trainers.networks.states import Entry, StateLayout

MAX_PATCHES_A_SIDE = 6
VECTOR_TOKENS = 4


class Tokens(nn.Module):
    """Maps packed states to `count` tokens of `width` numbers, position embeddings included."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.count, self.width = count, width
        self.positions = nn.Parameter(0.2 * torch.randn(count, width))

    def readout(self, outputs: int) -> nn.Module:
        """A new layer from tokens [..., N, W] to one number for each action [..., outputs]."""
        return nn.Sequential(nn.Flatten(-2), nn.Linear(self.count * self.width, outputs))


class VectorTokens(Tokens):
    summary = "tokens of the vector"

    def __init__(self, layout: StateLayout | Entry, width: int) -> None:
        super().__init__(VECTOR_TOKENS, width)
        self.normalise = layout.normalise
        self.embed = nn.Linear(layout.shape[0], self.count * width)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return self.embed(self.normalise(packed)).unflatten(1, self.positions.shape) + self.positions


class PatchTokens(Tokens):
    """One token for each rectangle of the grid (Dosovitskiy et al., arXiv:2010.11929)."""

    summary = "tokens of patches"

    def __init__(self, layout: StateLayout | Entry, width: int) -> None:
        channels, *sides = layout.shape
        x, y = (max(2, math.ceil(side / MAX_PATCHES_A_SIDE)) for side in sides)
        super().__init__(math.ceil(sides[0] / x) * math.ceil(sides[1] / y), width)
        self.normalise = layout.normalise
        self.padding = (0, -sides[1] % y, 0, -sides[0] % x)
        self.embed = nn.Conv2d(channels, width, (x, y), stride=(x, y))
        nn.init.normal_(self.embed.weight, std=1 / math.sqrt(x * y))  # A lone marked cell must stand out.

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        patches = self.embed(nn.functional.pad(self.normalise(packed), self.padding))
        return patches.flatten(2).transpose(1, 2) + self.positions


class EntryTokens(Tokens):
    """The tokens of each entry of a dict, one after another."""

    def __init__(self, layout: StateLayout, width: int) -> None:
        parts = [(PatchTokens if e.is_grid else VectorTokens)(e, width) for e in layout.entries.values()]
        super().__init__(sum(part.count for part in parts), width)
        self.entries = nn.ModuleList(parts)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return torch.cat([part(packed) for part in self.entries], dim=1) + self.positions
