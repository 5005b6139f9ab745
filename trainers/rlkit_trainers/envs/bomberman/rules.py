"""The rules of Bomberman: the state of a round, and one step of it."""

from typing import NamedTuple

import numpy as np

from rlkit_data.system.compiling import compiled

SIZE = 17
SEATS = 4  # Seats 0 and 1 are one team, 2 and 3 the other.
MAX_STEPS = 400
CRATE_DENSITY = 0.75
COINS = 9
REACH = 3  # Tiles that a blast covers in each direction.
KILL_SCORE = 5

WALL, FLOOR, CRATE = -1, 0, 1
UP, RIGHT, DOWN, LEFT, WAIT, BOMB = range(6)
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # (dx, dy) of UP, RIGHT, DOWN and LEFT.

# An agent has one bomb, so one countdown per agent tells that bomb's whole life. From FUSE down to 0 it is
# the timer; below that, the age of the blast.
FUSE = 4
FIRE = -1  # Just exploded. It kills now, and once more in the next step.
RETURNED = -3  # From here on the smoke is harmless, and the owner may bomb again.
CLEARED = -5

# What can happen to an agent in a step, and the reward for each time that it does.
MOVED, WAITED, INVALID, BOMBED, BROKE_CRATE, FOUND_COIN, TOOK_COIN, KILLED, DIED, HIT_ITSELF = range(10)
EVENT_REWARDS = np.array([0.05, -0.2, -0.1, 5.0, 0.3, 0.2, 1.0, 50.0, -10.0, -15.0])
SURVIVAL_REWARD = 1.0


class Game(NamedTuple):
    """One round. `advance` changes the arrays in place."""

    field: np.ndarray  # [SIZE, SIZE], indexed [x, y]: WALL, FLOOR or CRATE
    coins: np.ndarray  # [SIZE, SIZE] bool; a coin is hidden while its tile holds a crate
    positions: np.ndarray  # [SEATS, 2]
    alive: np.ndarray  # [SEATS] bool
    scores: np.ndarray  # [SEATS]
    bombs: np.ndarray  # [SEATS, 2]: where each agent last dropped its bomb
    countdowns: np.ndarray  # [SEATS]
    bomb_ranks: np.ndarray  # [SEATS]: a bomb that was dropped earlier has a lower rank


def new_game(rng: np.random.Generator) -> Game:
    """A random board, with the four agents dealt to its corners."""
    x, y = np.indices((SIZE, SIZE))
    from_edge_x, from_edge_y = np.minimum(x, SIZE - 1 - x), np.minimum(y, SIZE - 1 - y)
    field = np.where(rng.random((SIZE, SIZE)) < CRATE_DENSITY, CRATE, FLOOR)
    field[from_edge_x + from_edge_y <= 3] = FLOOR
    field[(from_edge_x == 0) | (from_edge_y == 0) | ((x % 2 == 0) & (y % 2 == 0))] = WALL
    coins = np.zeros((SIZE, SIZE), bool)
    coins.flat[rng.choice(np.flatnonzero(field == CRATE), COINS, replace=False)] = True
    corners = np.array([(1, 1), (1, SIZE - 2), (SIZE - 2, 1), (SIZE - 2, SIZE - 2)])
    return Game(
        field=field,
        coins=coins,
        positions=rng.permutation(corners),
        alive=np.ones(SEATS, bool),
        scores=np.zeros(SEATS, np.int64),
        bombs=np.zeros((SEATS, 2), np.int64),
        countdowns=np.full(SEATS, CLEARED),
        bomb_ranks=np.zeros(SEATS, np.int64),
    )


@compiled()
def blast(field: np.ndarray, x: int, y: int) -> np.ndarray:
    """[SIZE, SIZE] bool: the tiles that a bomb at (x, y) covers. Only walls stop it."""
    covered = np.zeros(field.shape, np.bool_)
    for dx, dy in MOVES:
        for k in range(REACH + 1):
            if field[x + k * dx, y + k * dy] == WALL:
                break
            covered[x + k * dx, y + k * dy] = True
    return covered


@compiled()
def open_tiles(game: Game) -> np.ndarray:
    """[SIZE, SIZE] bool: floor that holds no bomb and no living agent."""
    tiles = game.field == FLOOR
    for seat in range(SEATS):
        if game.alive[seat]:
            tiles[game.positions[seat, 0], game.positions[seat, 1]] = False
        if game.countdowns[seat] >= 0:
            tiles[game.bombs[seat, 0], game.bombs[seat, 1]] = False
    return tiles


@compiled()
def advance(game: Game, actions: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Play one step, applying `actions` [SEATS] seat by seat in `order`.

    Returns:
        [SEATS, len(EVENT_REWARDS)]: how often each event happened to each agent.
    """
    events = np.zeros((SEATS, len(EVENT_REWARDS)), np.int64)
    for seat in order:
        if game.alive[seat]:
            events[seat, _act(game, seat, actions[seat])] += 1
    for seat in range(SEATS):
        x, y = game.positions[seat]
        if game.alive[seat] and game.coins[x, y]:
            game.coins[x, y] = False
            game.scores[seat] += 1
            events[seat, TOOK_COIN] += 1
    for owner in _oldest_first(game):
        game.countdowns[owner] = max(game.countdowns[owner] - 1, CLEARED)
        if RETURNED < game.countdowns[owner] <= FIRE:
            _burn(game, owner, events)
    for seat in range(SEATS):
        if events[seat, DIED]:
            game.alive[seat] = False
    return events


def is_decided(game: Game) -> bool:
    """Whether nothing is left to play for, which ends a round before MAX_STEPS."""
    living = np.count_nonzero(game.alive)
    if living != 1:
        return bool(living == 0)
    return not (game.coins.any() or (game.field == CRATE).any() or (game.countdowns > CLEARED).any())


@compiled()
def _act(game: Game, seat: int, action: int) -> int:
    """Apply one agent's action, and return the event that it amounts to."""
    x, y = game.positions[seat]
    if action == WAIT:
        return WAITED
    if action == BOMB:
        if game.countdowns[seat] > RETURNED:
            return INVALID
        game.bombs[seat, 0], game.bombs[seat, 1] = x, y
        game.countdowns[seat] = FUSE
        game.bomb_ranks[seat] = game.bomb_ranks.max() + 1
        return BOMBED
    dx, dy = MOVES[action]
    if not open_tiles(game)[x + dx, y + dy]:
        return INVALID
    game.positions[seat, 0], game.positions[seat, 1] = x + dx, y + dy
    return MOVED


@compiled()
def _oldest_first(game: Game) -> np.ndarray:
    owners = np.arange(SEATS)
    for i in range(1, SEATS):  # An insertion sort, as numba takes seconds to compile np.argsort.
        while i > 0 and game.bomb_ranks[owners[i]] < game.bomb_ranks[owners[i - 1]]:
            owners[i], owners[i - 1] = owners[i - 1], owners[i]
            i -= 1
    return owners


@compiled()
def _burn(game: Game, owner: int, events: np.ndarray) -> None:
    covered = blast(game.field, game.bombs[owner, 0], game.bombs[owner, 1])
    for x, y in np.ndindex(SIZE, SIZE):
        if covered[x, y] and game.field[x, y] == CRATE:
            game.field[x, y] = FLOOR
            events[owner, BROKE_CRATE] += 1
            events[owner, FOUND_COIN] += game.coins[x, y]
    for victim in range(SEATS):
        if game.alive[victim] and covered[game.positions[victim, 0], game.positions[victim, 1]]:
            events[victim, DIED] = 1
            if victim == owner:
                events[victim, HIT_ITSELF] = 1
            else:
                events[owner, KILLED] += 1
                game.scores[owner] += KILL_SCORE
