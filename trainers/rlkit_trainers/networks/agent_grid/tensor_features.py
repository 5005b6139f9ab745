"""The path and the cover features in tensor operations, which `torch.export` can record.

These are many times slower, so only exported policies use them. The arguments and results are the same.
"""

import numpy as np
import torch
from torch import nn

from rlkit_trainers.networks.agent_grid.path_features import FAR


def surroundings(grids: torch.Tensor, places: torch.Tensor, moves: np.ndarray, radius: int) -> torch.Tensor:
    margin = radius + 1
    height = grids.shape[3] + 2 * margin
    ahead, aside = np.mgrid[1 - radius : radius + 2, -radius : radius + 1]
    offsets = np.stack([(ahead * x - aside * y) * height + ahead * y + aside * x for x, y in moves])
    centres = (places[:, :1] + margin) * height + places[:, 1:] + margin
    cells = centres + torch.tensor(offsets.ravel().tolist())
    padded = nn.functional.pad(grids, (margin,) * 4).flatten(2)
    seen = padded.gather(2, cells[:, None].expand(-1, grids.shape[1], -1))
    return seen.transpose(1, 2).unflatten(1, offsets.shape)


def path_features(
    obstacles: torch.Tensor, targets: torch.Tensor, places: torch.Tensor, moves: np.ndarray, reach: int
) -> torch.Tensor:
    """Axes are [B, K, M, N]: states, kinds of targets, moves, and cells numbered x * height + y."""
    width, height = obstacles.shape[1:]
    offsets = (moves[:, 0] * height + moves[:, 1]).tolist()
    dx, dy = (torch.tensor(axis) for axis in moves.T.tolist())
    cells = torch.arange(width * height)
    xs, ys = cells // height, cells % height
    x, y = places[:, 0, None, None], places[:, 1, None, None]  # [B, 1, 1]
    start, free, marked = x * height + y, ~obstacles.flatten(1)[:, None], targets.flatten(2)
    walks = _walk(cells == start + torch.tensor(offsets)[:, None], free, cells != start, offsets)  # [B, M, N]
    reached = free & (walks < FAR)
    room = reached.sum(dim=2)
    outward = (2 * x[:, 0] + 1 - width) / width * dx + (2 * y[:, 0] + 1 - height) / height * dy
    own = _floats(room > 0, room > 2, room.float().log1p() / 3, outward)
    if targets.shape[1] == 0:
        return own

    distances = torch.where(marked, (xs - x).abs() + (ys - y).abs(), FAR)
    gap, nearest = distances.amin(dim=2, keepdim=True), distances.argmin(dim=2, keepdim=True)  # [B, K, 1]
    u, v = nearest // height, nearest % height
    in_sight = torch.zeros_like(marked)  # The cells that have a clear line on the nearest target.
    for offset in offsets:
        clear = torch.ones_like(marked[..., :1])
        for length in range(1, reach + 1):
            spot = (cells == nearest + length * offset) & free
            clear = clear & spot.any(dim=2, keepdim=True)
            in_sight = in_sight | (spot & clear)
    across, along = (xs - u).abs(), (ys - v).abs()
    around = (across <= gap) & (along <= gap)
    route, line = (_least(walks[:, None], where[:, :, None]) for where in (marked, in_sight))
    approach = _least((across + along)[:, :, None], around[:, :, None] & reached[:, None])
    ahead = (u - x) * dx + (v - y) * dy
    features = _floats(
        *(route < FAR, _is_best(route), 2 / (1 + route)),
        *((in_sight & (cells == start)).any(dim=2, keepdim=True), _is_best(line), 2 / (1 + line)),
        *(approach < gap, _is_best(approach)),
        *(ahead > 0, 2 * ahead > gap, ahead.clamp(0, 8) / 4),
        *(gap <= 4, 4 / (4 + gap)),
    )
    return torch.cat([own, (features * (gap < FAR)[..., None]).transpose(1, 2).flatten(2)], dim=2)


def cover_features(
    obstacles: torch.Tensor,
    walls: torch.Tensor,
    targets: torch.Tensor,
    lately: torch.Tensor,
    places: torch.Tensor,
    moves: np.ndarray,
    reach: int,
) -> torch.Tensor:
    """Axes are [B, M, K, N]: states, moves, sources or walks, and cells numbered x * height + y."""
    width, height = obstacles.shape[1:]
    offsets, cells = (moves[:, 0] * height + moves[:, 1]).tolist(), torch.arange(width * height)
    start = (cells == places[:, :1] * height + places[:, 1:])[:, None].float()  # [B, 1, N]

    def beside(marked: torch.Tensor) -> torch.Tensor:
        return torch.stack([marked.roll(offset, -1) for offset in offsets]).sum(dim=0).clamp(max=1)

    exposed = sources = torch.cat([lately.flatten(2).float(), start], dim=1)
    for offset in offsets:
        line = sources
        for _ in range(reach):
            line = line.roll(offset, -1) * (1 - walls.flatten(1)[:, None].float())
            exposed = exposed.maximum(line)
    avoided = beside(torch.cat([targets.flatten(2).float(), 0 * start], dim=1))
    free = ((1 - avoided) * (1 - obstacles.flatten(1)[:, None].float()) * (1 - start))[:, None]
    first = torch.stack([start.roll(offset, -1) for offset in offsets], dim=1)  # [B, M, 1, N]
    reached, found = first * free, []
    for _ in range(reach + 2):
        found.append(((1 - exposed)[:, None] @ reached.transpose(2, 3) > 0).float())
        reached = reached.maximum(beside(reached) * free)
    nearness = torch.stack(found).sum(dim=0)  # [B, M, sources, walks]
    by_walk = _floats(
        nearness / (reach + 2), (nearness > 0) & (nearness == nearness.amax(dim=1, keepdim=True))
    )
    in_reach = _floats(*((exposed[:, None] * cell).sum(dim=3) for cell in (start[:, None], first)))
    return torch.cat([by_walk, in_reach[:, :, :, None]], dim=3).flatten(2)


def _walk(first: torch.Tensor, free: torch.Tensor, allowed: torch.Tensor, offsets: list[int]) -> torch.Tensor:
    """[B, M, N]: the steps to each allowed cell, by a breadth-first search from `first` through the free."""
    margin, cells = max(offsets), first.shape[2]

    def is_open(front: torch.Tensor, steps: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        return front.sum() > 0

    def widen(front: torch.Tensor, steps: torch.Tensor, count: torch.Tensor) -> tuple[torch.Tensor, ...]:
        padded = nn.functional.pad(front, (margin, margin))
        beside = torch.stack([padded[..., margin + offset : margin + offset + cells] for offset in offsets])
        new = (beside.sum(dim=0) > 0) & (steps == FAR) & allowed
        return (new & free).float(), torch.where(new, count + 1, steps), count + 1

    begun = (first & free).float(), torch.where(first, 1, FAR), torch.ones((), dtype=torch.int64)
    return torch.while_loop(is_open, widen, begun)[1]


def _least(values: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    return torch.where(where, values, FAR).amin(dim=-1)


def _is_best(steps: torch.Tensor) -> torch.Tensor:
    """[B, K, M] bool: the moves that get there, and soonest."""
    return (steps == steps.amin(dim=2, keepdim=True)) & (steps < FAR)


def _floats(*features: torch.Tensor) -> torch.Tensor:
    return torch.stack(torch.broadcast_tensors(*(feature.float() for feature in features)), dim=-1)
