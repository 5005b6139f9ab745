"""Packed states as tokens [B, N, W] that keep where things are, and the way back from tokens to actions."""

import math

import numpy as np
import torch
from torch import nn

from rlkit_schemas import Schema
from rlkit_trainers.networks.agent_grid.path_features import bearings, feature_count, surroundings
from rlkit_trainers.networks.states import StateLayout

MAX_PATCHES_A_SIDE = 6
VECTOR_TOKENS = 4
RADIUS = 3  # Cells that a move's token sees in each direction.
COMPASS = [[0, -1], [1, 0], [0, 1], [-1, 0]]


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
    def __init__(self, layout: StateLayout, width: int) -> None:
        super().__init__(VECTOR_TOKENS, width)
        self.normalise = layout.normalise
        self.embed = nn.Linear(layout.shape[0], self.count * width)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return self.embed(self.normalise(packed)).unflatten(1, self.positions.shape) + self.positions


class PatchTokens(Tokens):
    """One token for each rectangle of the grid (Dosovitskiy et al., arXiv:2010.11929)."""

    def __init__(self, layout: StateLayout, width: int) -> None:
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


class MoveTokens(Tokens):
    """One token for each of the four moves: the patch where it leads, turned that way, and its bearings.

    All moves share one embedding, so what is learnt about one direction holds for the others. The position
    embedding still tells them apart, as a teacher's tie-breaks are seldom symmetric.

    With several `frames`, the channels of earlier states follow those of the current one.
    """

    def __init__(self, layout: StateLayout, width: int, schema: Schema, frames: int = 1) -> None:
        super().__init__(len(COMPASS), width)
        hints = schema.hints
        self.emphasise = layout.emphasise
        self.agent, self.moves, self.reach = (
            hints["agent_channel"],
            np.array(hints["moves"]),
            hints.get("reach", RADIUS),
        )
        self.obstacles, self.targets = hints.get("obstacle_channels", []), hints.get("target_channels", [])
        self.embed_patch = nn.Linear(frames * layout.shape[0] * (2 * RADIUS + 1) ** 2, width)
        self.embed_bearings = nn.Linear(feature_count(len(self.targets)), width)
        self.mirrored = nn.Parameter(0.2 * torch.randn(self.count, width))

    @staticmethod
    def suits(layout: StateLayout, schema: Schema) -> bool:
        moves = sorted(map(list, schema.hints.get("moves", [])))
        return layout.is_grid and "agent_channel" in schema.hints and moves == sorted(COMPASS)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        patches, routes = (torch.from_numpy(part).to(packed.device) for part in self._look(packed))
        positions: torch.Tensor = self.positions
        if self.training:  # Half the boards are seen in a mirror, and told so.
            mirror = torch.rand(len(packed), 1, 1, device=packed.device) < 0.5
            patches = torch.where(mirror[..., None, None], patches.flip(3), patches)
            positions = torch.where(mirror, self.mirrored, positions)
        patches = self.emphasise(patches).flatten(2)
        return self.embed_patch(patches) + self.embed_bearings(routes) + positions

    def readout(self, outputs: int) -> nn.Module:
        return MoveReadout(self.width, outputs) if outputs >= self.count else super().readout(outputs)

    def _look(self, packed: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        grids = np.ascontiguousarray(packed.detach().cpu().numpy())
        cells = packed[:, self.agent].flatten(1).argmax(dim=1).cpu().numpy()
        places = np.stack(np.divmod(cells, grids.shape[3]), axis=1)
        border = ((0, 0), (1, 1), (1, 1))
        obstacles = np.pad((grids[:, self.obstacles] > 0).any(axis=1), border, constant_values=True)
        targets = np.pad(grids[:, self.targets] > 0, ((0, 0), *border))
        routes = bearings(
            np.ascontiguousarray(obstacles), np.ascontiguousarray(targets), places + 1, self.moves, self.reach
        )
        return surroundings(grids, places, self.moves, RADIUS), routes


class MoveReadout(nn.Module):
    """Each move is scored from its own token, and any other action from their mean."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1 + outputs - len(COMPASS))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        scores = self.score(tokens)
        return torch.cat([scores[..., 0], scores[..., 1:].mean(dim=-2)], dim=-1)


def make_tokens(layout: StateLayout, schema: Schema, width: int) -> Tokens:
    if MoveTokens.suits(layout, schema):
        return MoveTokens(layout, width, schema)
    return PatchTokens(layout, width) if layout.is_grid else VectorTokens(layout, width)
