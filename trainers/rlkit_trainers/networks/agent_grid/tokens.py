"""A grid as one token for each of its agent's four moves, and the networks that read those."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import nn

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.networks.agent_grid import cover_features, path_features, tensor_features
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.networks.tokens import Tokens

RADIUS = 3  # Cells that a move's token sees in each direction.
COMPASS = [[0, -1], [1, 0], [0, 1], [-1, 0]]


class MoveTokens(Tokens):
    """One token for each of the four moves: the patch it leads to, turned that way, and its path features.

    All moves share one embedding, so what is learnt about one direction holds for the others. The position
    embedding still tells them apart, as a teacher's tie-breaks are seldom symmetric.

    With several `frames`, the channels of earlier states follow those of the current one. A layout with
    history packs them so itself, and then the tokens have cover features too.
    """

    summary = "a token for each move, with path features"

    def __init__(self, layout: StateLayout, width: int, schema: Schema, frames: int = 1) -> None:
        super().__init__(len(COMPASS), width)
        hints = schema.hints
        self.emphasise = layout.emphasise
        self.agent, self.moves = hints["agent_channel"], np.array(hints["moves"])
        self.reach = hints.get("reach", RADIUS)
        self.obstacles, self.targets = hints.get("obstacle_channels", []), hints.get("target_channels", [])
        self.embed_patch = nn.Linear(frames * layout.shape[0] * (2 * RADIUS + 1) ** 2, width)
        self.stacked, kinds = layout.frames, len(self.targets)
        features = path_features.feature_count(kinds) + cover_features.feature_count(kinds) * (
            self.stacked > 1
        )
        self.embed_bearings = nn.Linear(features, width)  # So named in saved runs.
        self.mirrored = nn.Parameter(0.2 * torch.randn(self.count, width))

    @staticmethod
    def suits(layout: StateLayout, schema: Schema) -> bool:
        moves = sorted(map(list, schema.hints.get("moves", [])))
        return layout.is_grid and "agent_channel" in schema.hints and moves == sorted(COMPASS)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_tracing():
            raise UnsuitableError(
                "torch.jit.trace cannot follow this network's search for paths, and would repeat the "
                "example's actions. Use `rlkit-data export-policy`."
            )
        patches, routes = self._look(packed)
        positions: torch.Tensor = self.positions
        if self.training:  # Half the boards are seen in a mirror, and told so.
            mirror = torch.rand(len(packed), 1, 1, device=packed.device) < 0.5
            patches = torch.where(mirror[..., None, None], patches.flip(3), patches)
            positions = torch.where(mirror, self.mirrored, positions)
        patches = self.emphasise(patches).flatten(2)
        return self.embed_patch(patches) + self.embed_bearings(routes) + positions

    def readout(self, outputs: int) -> nn.Module:
        return MoveReadout(self.width, outputs) if outputs >= self.count else super().readout(outputs)

    def _look(self, packed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The patches and the features of each move: from compiled searches, or for an export, in tensors."""
        exporting = torch.compiler.is_compiling()
        paths, cover = (tensor_features,) * 2 if exporting else (path_features, cover_features)

        def search(function: Callable[..., Any], size: int, *boards: torch.Tensor) -> torch.Tensor:
            if exporting:
                return function(*boards, self.moves, size)
            arrays = (board.detach().cpu().contiguous().numpy() for board in boards)
            return torch.from_numpy(function(*arrays, self.moves, size)).to(packed.device)

        cells = packed[:, self.agent].flatten(1).argmax(dim=1)
        places = torch.stack([cells // packed.shape[3], cells % packed.shape[3]], dim=1)
        frames = (packed > 0).chunk(self.stacked, dim=1)
        obstacles, targets = _blocked(frames[0], self.obstacles), _bordered(frames[0][:, self.targets], 0)
        routes = search(paths.path_features, self.reach, obstacles, targets, places + 1)
        if self.stacked > 1:
            walls = _blocked(
                frames[0], [channel for channel in self.obstacles if channel not in self.targets]
            )
            lately = _bordered(reduce(torch.logical_or, frames)[:, self.targets], 0)
            ways_out = search(cover.cover_features, self.reach, obstacles, walls, targets, lately, places + 1)
            routes = torch.cat([routes, ways_out], dim=2)
        return search(paths.surroundings, RADIUS, packed, places), routes


def _blocked(marks: torch.Tensor, channels: list[int]) -> torch.Tensor:
    """[B, X + 2, Y + 2] bool: the cells that one of `channels` marks, and a border."""
    return _bordered(marks[:, channels].any(dim=1), 1)


def _bordered(cells: torch.Tensor, border: int) -> torch.Tensor:
    return nn.functional.pad(cells, (1, 1, 1, 1), value=border)


class MoveReadout(nn.Module):
    """Each move is scored from its own token, and any other action from their mean."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1 + outputs - len(COMPASS))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        scores = self.score(tokens)
        return torch.cat([scores[..., 0], scores[..., 1:].mean(dim=-2)], dim=-1)


class MoveEnsemble(nn.Module):
    """Logits [members, B, A] from networks that share nothing but the work of looking at the grid."""

    def __init__(
        self,
        layout: StateLayout,
        schema: Schema,
        width: int,
        actions: int,
        dropout: float,
        members: int,
        frames: int,
    ) -> None:
        super().__init__()
        self.tokens = MoveTokens(layout, members * width, schema, frames)
        self.dropout = nn.Dropout(dropout)  # Else a network learns the crates of the logged boards by heart.
        self.members = nn.ModuleList(
            nn.Sequential(*move_layers(self.tokens.moves, width), MoveReadout(width, actions))
            for _ in range(members)
        )

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        shares = self.dropout(self.tokens(packed)).chunk(len(self.members), dim=-1)
        return torch.stack([member(share) for member, share in zip(self.members, shares, strict=True)])


def move_layers(moves: np.ndarray, width: int) -> list[nn.Module]:
    return [_MoveBlock(moves, width), _MoveBlock(moves, width), nn.LayerNorm(width)]


class _MoveBlock(nn.Module):
    """Lets each move's token weigh itself against the opposite move and the better of the two beside it."""

    def __init__(self, moves: np.ndarray, width: int) -> None:
        super().__init__()
        alignment = moves @ moves.T
        self.opposite, self.left, self.right, _ = alignment.argsort(axis=1, kind="stable").T.tolist()
        self.norm = nn.LayerNorm(width)
        self.layers = nn.Sequential(nn.Linear(3 * width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        own = self.norm(tokens).unbind(dim=1)
        opposite, left, right = (
            torch.stack([own[i] for i in order], dim=1) for order in (self.opposite, self.left, self.right)
        )
        return tokens + self.layers(
            torch.cat([torch.stack(own, dim=1), opposite, left.maximum(right)], dim=-1)
        )
