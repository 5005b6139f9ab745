"""For each move, how soon it leads out of the reach of each kind of target.

Path features tell the way to things, and these the way from them. Whether a side passage is a dead end can
decide an episode, but so seldom that a log has too few examples to learn the search from.
"""

import numpy as np

from rlkit_data.system.compiling import compiled


def feature_count(kinds: int) -> int:
    return 2 * (kinds + 1) * (kinds + 2)


@compiled(nogil=True)
def cover_features(
    obstacles: np.ndarray,
    walls: np.ndarray,
    targets: np.ndarray,
    lately: np.ndarray,
    places: np.ndarray,
    moves: np.ndarray,
    reach: int,
) -> np.ndarray:
    """The shortest walks to cover: to a cell that is in line with no source of a kind, within `reach`.

    The sources are each kind of target, and last the agent's own cell. Walks are tried that keep clear of the
    cells beside each kind of target, which might step in first, and last one that goes anywhere.

    Args:
        obstacles: [B, X, Y] bool, the cells that cannot be entered.
        walls: [B, X, Y] bool, the cells that end a line. The border must be among both.
        targets: [B, K, X, Y] bool.
        lately: [B, K, X, Y] bool, where targets are or were in the history. These are the sources.
        places: [B, 2], the agents' cells.
        moves: [M, 2] unit steps.
    Returns:
        [B, M, feature_count(K)] in [0, 1]. For each source and walk: how near the cover is, and whether
        no move has it nearer. For each source: whether it reaches the agent, and the cell of the move.
    """
    size, kinds, width, height = targets.shape
    features = np.zeros((size, len(moves), kinds + 1, kinds + 2, 2), np.float32)
    offsets = moves[:, 0] * height + moves[:, 1]  # Cells are numbered x * height + y from here on.
    queue, steps = np.empty(width * height, np.int64), np.zeros(width * height, np.int64)
    for b in range(size):
        start = places[b, 0] * height + places[b, 1]
        exposed, wall = np.zeros((kinds + 1, width * height), np.bool_), walls[b].ravel()
        free = np.empty((kinds + 1, width * height), np.bool_)
        free[:] = ~obstacles[b].ravel()
        free[:, start] = False
        _expose(exposed[kinds], wall, start, offsets, reach)
        for k in range(kinds):
            for cell in np.flatnonzero(lately[b, k]):
                _expose(exposed[k], wall, cell, offsets, reach)
            for cell in np.flatnonzero(targets[b, k]):
                for offset in offsets:
                    free[k, cell + offset] = False
        own = features[b]
        for m, walk in np.ndindex(len(moves), kinds + 1):
            for cell in queue[: _near(queue, steps, free[walk], start + offsets[m], offsets, reach + 2)]:
                for k in range(kinds + 1):
                    if not exposed[k, cell] and own[m, k, walk, 0] == 0:
                        own[m, k, walk, 0] = 1 - (steps[cell] - 1) / (reach + 2)
                steps[cell] = 0
        for m, k in np.ndindex(len(moves), kinds + 1):
            own[m, k, -1, 0], own[m, k, -1, 1] = exposed[k, start], exposed[k, start + offsets[m]]
            for walk in range(kinds + 1):
                is_best = own[m, k, walk, 0] > 0
                for other in range(len(moves)):
                    is_best &= own[other, k, walk, 0] <= own[m, k, walk, 0]
                own[m, k, walk, 1] = is_best
    return features.reshape(size, len(moves), 2 * (kinds + 1) * (kinds + 2))


@compiled()
def _expose(exposed: np.ndarray, walls: np.ndarray, source: int, offsets: np.ndarray, reach: int) -> None:
    exposed[source] = True
    for offset in offsets:
        for length in range(1, reach + 1):
            if walls[source + length * offset]:
                break
            exposed[source + length * offset] = True


@compiled()
def _near(
    queue: np.ndarray, steps: np.ndarray, free: np.ndarray, first: int, offsets: np.ndarray, limit: int
) -> int:
    """Put the free cells of walks from `first` into `queue`, nearest first, and return their number.

    `steps` must be 0 everywhere, and gets each one's distance: from 1 for `first` up to `limit`.
    """
    queue[0], steps[first] = first, free[first]
    head, tail = 0, int(free[first])
    while head < tail and steps[queue[head]] < limit:
        cell = queue[head]
        head += 1
        for offset in offsets:
            if free[cell + offset] and steps[cell + offset] == 0:
                queue[tail], steps[cell + offset] = cell + offset, steps[cell] + 1
                tail += 1
    return tail
