"""What the scripted players know about the board: distances, danger, and ways out."""

import numpy as np

from rlkit_data.system.compiling import compiled
from rlkit_trainers.envs.bomberman.rules import FIRE, MOVES, SEATS, SIZE, Game, blast

FAR = SIZE * SIZE  # Longer than any walk.
NO_MOVE = -1


@compiled()
def distances(goals: np.ndarray, passable: np.ndarray) -> np.ndarray:
    """[SIZE, SIZE]: steps from each tile to the nearest of `goals` over `passable` tiles, or FAR."""
    steps = np.full((SIZE, SIZE), FAR)
    queue = np.empty(SIZE * SIZE, np.int64)
    head = tail = 0
    for x, y in np.ndindex(SIZE, SIZE):
        if goals[x, y]:
            steps[x, y], queue[tail] = 0, x * SIZE + y
            tail += 1
    while head < tail:
        x, y = divmod(queue[head], SIZE)
        head += 1
        for dx, dy in MOVES:
            if passable[x + dx, y + dy] and steps[x + dx, y + dy] == FAR:
                steps[x + dx, y + dy], queue[tail] = steps[x, y] + 1, (x + dx) * SIZE + y + dy
                tail += 1
    return steps


@compiled()
def head_for(goals: np.ndarray, passable: np.ndarray, x: int, y: int, ties: np.ndarray, within: int) -> int:
    """The first move of a shortest walk from (x, y) to one of `goals`, if it takes `within` steps at most.

    `ties` is [4] in [0, 1): of equally good moves, the one with the least is taken. Returns NO_MOVE if
    there is no such walk.
    """
    steps = distances(goals, passable)
    best, least = NO_MOVE, float(within)
    for move, (dx, dy) in enumerate(MOVES):
        if passable[x + dx, y + dy] and steps[x + dx, y + dy] + ties[move] < least:
            best, least = move, steps[x + dx, y + dy] + ties[move]
    return best


@compiled()
def beside(tiles: np.ndarray) -> np.ndarray:
    """[SIZE, SIZE] bool: the inner tiles that have one of `tiles` as a neighbour."""
    near = np.zeros((SIZE, SIZE), np.bool_)
    for x in range(1, SIZE - 1):
        for y in range(1, SIZE - 1):
            near[x, y] = tiles[x - 1, y] | tiles[x + 1, y] | tiles[x, y - 1] | tiles[x, y + 1]
    return near


@compiled()
def occupied(game: Game, seats: tuple[int, ...]) -> np.ndarray:
    """[SIZE, SIZE] bool: where the living agents among `seats` stand."""
    tiles = np.zeros((SIZE, SIZE), np.bool_)
    for seat in seats:
        tiles[game.positions[seat, 0], game.positions[seat, 1]] |= game.alive[seat]
    return tiles


@compiled()
def danger(game: Game) -> np.ndarray:
    """[SIZE, SIZE] bit sets: bit t says that the tile kills at the end of step t, this one being step 0."""
    deadly = np.zeros((SIZE, SIZE), np.int64)
    for seat in range(SEATS):
        if game.countdowns[seat] >= FIRE:
            add_bomb(deadly, game.field, game.bombs[seat, 0], game.bombs[seat, 1], game.countdowns[seat])
    return deadly


@compiled()
def add_bomb(deadly: np.ndarray, field: np.ndarray, x: int, y: int, countdown: int) -> None:
    """Mark in `deadly` the two steps in which a bomb at (x, y) kills."""
    covered = blast(field, x, y)
    for u, v in np.ndindex(SIZE, SIZE):
        if covered[u, v]:
            deadly[u, v] |= (0b11 << (countdown + 1)) >> 1


@compiled()
def can_survive(deadly: np.ndarray, passable: np.ndarray, x: int, y: int) -> bool:
    """Whether an agent that ends this step at (x, y) can outlive every bomb, if nobody else moves."""
    queue = [(x, y, 0)]
    seen = np.zeros((SIZE, SIZE), np.int64)  # Bit sets over steps, like `deadly`.
    while queue:
        x, y, step = queue.pop()
        if deadly[x, y] >> step == 0:
            return True
        if (deadly[x, y] | seen[x, y]) >> step & 1:
            continue
        seen[x, y] |= 1 << step
        queue.append((x, y, step + 1))
        for dx, dy in MOVES:
            if passable[x + dx, y + dy]:
                queue.append((x + dx, y + dy, step + 1))
    return False
