"""A grid as its agent sees it: the cells around it, and for each move, where that move leads.

A convolution needs a layer for each step of a shortest path, and far more data than a teacher's log holds to
learn what a breadth-first search gives at once. So the search is done here, from the schema's hints alone.
"""

import numpy as np

from rlkit_data.system.compiling import compiled

FAR = 10_000
PER_TARGET = 13  # Features of a move for each kind of target.
PER_MOVE = 4  # Features of a move by itself.


def feature_count(target_channels: int) -> int:
    return PER_MOVE + PER_TARGET * target_channels


@compiled(nogil=True)
def surroundings(grids: np.ndarray, places: np.ndarray, moves: np.ndarray, radius: int) -> np.ndarray:
    """The square around the cell that each move leads to, turned so that the move points along axis 0.

    Args:
        grids: [B, C, X, Y].
        places: [B, 2], the agents' cells.
        moves: [M, 2] unit steps.
    Returns:
        [B, M, 2 * radius + 1, 2 * radius + 1, C], zero outside the grid.
    """
    size, channels, width, height = grids.shape
    views = np.zeros((size, len(moves), 2 * radius + 1, 2 * radius + 1, channels), np.float32)
    for b, m, i, j in np.ndindex(views.shape[:4]):
        ahead, aside = i - radius + 1, j - radius
        x = places[b, 0] + ahead * moves[m, 0] - aside * moves[m, 1]
        y = places[b, 1] + ahead * moves[m, 1] + aside * moves[m, 0]
        if 0 <= x < width and 0 <= y < height:
            for c in range(channels):
                views[b, m, i, j, c] = grids[b, c, x, y]
    return views


@compiled(nogil=True)
def path_features(
    obstacles: np.ndarray, targets: np.ndarray, places: np.ndarray, moves: np.ndarray, reach: int
) -> np.ndarray:
    """How near each move brings the agent to each kind of target.

    Args:
        obstacles: [B, X, Y] bool, the cells that cannot be entered. The border must be among them.
        targets: [B, K, X, Y] bool.
        places: [B, 2], the agents' cells.
        moves: [M, 2] unit steps.
        reach: how far the agent can act along a clear row or column.
    Returns:
        [B, M, feature_count(K)], each of the order of 1.
    """
    size, kinds, width, height = targets.shape
    features = np.zeros((size, len(moves), PER_MOVE + PER_TARGET * kinds), np.float32)
    offsets = moves[:, 0] * height + moves[:, 1]  # Cells are numbered x * height + y from here on.
    for b in range(size):
        start = places[b, 0] * height + places[b, 1]
        free = ~obstacles[b].ravel()
        walks = np.full((len(moves), width * height), FAR, np.int32)
        for m in range(len(moves)):
            room = _walk(walks[m], free, start, start + offsets[m], offsets)
            outward = (2 * places[b, 0] + 1 - width) / width * moves[m, 0]
            outward += (2 * places[b, 1] + 1 - height) / height * moves[m, 1]
            own = features[b, m]
            own[0], own[1], own[2], own[3] = room > 0, room > 2, np.log1p(room) / 3, outward
        for k in range(kinds):
            cells = np.flatnonzero(targets[b, k])
            if len(cells):
                first = PER_MOVE + k * PER_TARGET
                columns = features[b, :, first : first + PER_TARGET]
                _describe(columns, cells, walks, free, start, moves, height, reach)
    return features


@compiled()
def _walk(steps: np.ndarray, free: np.ndarray, start: int, first: int, offsets: np.ndarray) -> int:
    """Fill in `steps` for the walks that begin at `first` and never return to `start`.

    An obstacle can be a walk's last cell. Returns the number of free cells reached.
    """
    queue = np.empty(len(free), np.int32)
    queue[0], steps[first] = first, 1
    head, tail = 0, int(free[first])
    while head < tail:
        cell = queue[head]
        head += 1
        for offset in offsets:
            if steps[cell + offset] == FAR and cell + offset != start:
                steps[cell + offset] = steps[cell] + 1
                if free[cell + offset]:
                    queue[tail] = cell + offset
                    tail += 1
    return tail


@compiled()
def _describe(
    features: np.ndarray,
    cells: np.ndarray,
    walks: np.ndarray,
    free: np.ndarray,
    start: int,
    moves: np.ndarray,
    height: int,
    reach: int,
) -> None:
    """Fill in `features` [M, PER_TARGET] for the targets of one kind, which are in `cells`."""
    # For each move: the steps to any target; the steps to a clear line on the nearest; and how close to the
    # nearest, by Manhattan distance, one can get that way.
    route, line, approach = np.full(len(moves), FAR), np.full(len(moves), FAR), np.full(len(moves), FAR)
    x, y = divmod(start, height)
    nearest, gap = 0, FAR
    for cell in cells:
        _lower(route, walks, cell)
        distance = abs(cell // height - x) + abs(cell % height - y)
        if distance < gap:
            nearest, gap = cell, distance
    u, v = divmod(nearest, height)
    in_line = False
    for offset in moves[:, 0] * height + moves[:, 1]:
        for length in range(1, reach + 1):
            spot = nearest + length * offset
            if not free[spot]:
                break
            in_line |= spot == start
            _lower(line, walks, spot)
    for p in range(max(u - gap, 0), min(u + gap + 1, len(free) // height)):
        for q in range(max(v - gap, 0), min(v + gap + 1, height)):
            for m in range(len(moves)):
                if free[p * height + q] and walks[m, p * height + q] < FAR:
                    approach[m] = min(approach[m], abs(p - u) + abs(q - v))
    for m in range(len(moves)):
        own, ahead = features[m], (u - x) * moves[m, 0] + (v - y) * moves[m, 1]
        own[0], own[1], own[2] = route[m] < FAR, route[m] == route.min() < FAR, 2 / (1 + route[m])
        own[3], own[4], own[5] = in_line, line[m] == line.min() < FAR, 2 / (1 + line[m])
        own[6], own[7] = approach[m] < gap, approach[m] == approach.min() < FAR
        own[8], own[9], own[10] = ahead > 0, 2 * ahead > gap, min(max(ahead, 0), 8) / 4
        own[11], own[12] = gap <= 4, 4 / (4 + gap)


@compiled()
def _lower(least: np.ndarray, walks: np.ndarray, cell: int) -> None:
    for m in range(len(least)):
        least[m] = min(least[m], walks[m, cell])
