"""A rule-based teacher that collects coins, clears crates, hunts, and escapes its own bombs.

It has no memory and breaks ties in a fixed order, so its advice is a function of the board alone.
"""

import numba
import numpy as np

from rlkit_trainers.envs.bomberman.paths import (
    FAR,
    NO_MOVE,
    add_bomb,
    beside,
    can_survive,
    danger,
    head_for,
    occupied,
)
from rlkit_trainers.envs.bomberman.rules import (
    BOMB,
    CRATE,
    FLOOR,
    FUSE,
    MOVES,
    RETURNED,
    SIZE,
    WAIT,
    Game,
    blast,
    open_tiles,
)

IN_ORDER = np.zeros(len(MOVES))


@numba.njit(cache=True)
def teacher_action(game: Game, seat: int) -> int:
    """What the teacher wants to do, unless that is certain death and something else is not."""
    x, y = game.positions[seat]
    deadly, passable = danger(game), open_tiles(game)
    passable[x, y] = not _stands_on_bomb(game, x, y)
    wanted = _wanted_action(game, seat, deadly, passable)
    for action in (wanted, WAIT, 0, 1, 2, 3):
        if _is_safe(game, seat, action, deadly, passable):
            return action
    return wanted


@numba.njit(cache=True)
def _wanted_action(game: Game, seat: int, deadly: np.ndarray, passable: np.ndarray) -> int:
    x, y = game.positions[seat]
    by_crate = beside(game.field == CRATE)
    threatened = deadly >= 0b100  # By a bomb that will not explode in this step.
    exposed = threatened | beside(threatened)
    if exposed[x, y]:
        return _take_shelter(
            x, y, deadly, threatened, passable & ~threatened & (by_crate | ~exposed), passable
        )

    move = head_for(game.coins & (game.field == FLOOR), passable, x, y, IN_ORDER, FAR)
    if move == NO_MOVE:
        enemies = occupied(game, (seat ^ 2, seat ^ 3))
        in_range = beside(beside(enemies))[x, y] or (blast(game.field, x, y) & enemies).any()
        if (by_crate[x, y] or in_range) and _can_bomb(game, seat, x, y, passable, by_crate, True):
            return BOMB
        move = head_for(enemies, passable, x, y, IN_ORDER, FAR)
    for careful in (True, False):  # An agent that is walled in has to take the narrow escape.
        if move == NO_MOVE:
            sites = by_crate & passable
            for u, v in np.ndindex(SIZE, SIZE):
                sites[u, v] = sites[u, v] and _can_bomb(game, seat, u, v, passable, by_crate, careful)
            if sites[x, y]:
                return BOMB
            move = head_for(sites, passable, x, y, IN_ORDER, FAR)
    if move == NO_MOVE:
        return WAIT
    dx, dy = MOVES[move]
    return WAIT if exposed[x + dx, y + dy] else move


@numba.njit(cache=True)
def _take_shelter(
    x: int, y: int, deadly: np.ndarray, threatened: np.ndarray, shelters: np.ndarray, passable: np.ndarray
) -> int:
    if shelters[x, y]:
        return WAIT
    if not threatened[x, y]:
        return _or_wait(head_for(shelters, passable & ~threatened, x, y, IN_ORDER, 1))
    move = head_for(shelters, passable, x, y, IN_ORDER, _time_left(deadly[x, y]))
    return (
        move if move != NO_MOVE else _or_wait(head_for(passable & ~threatened, passable, x, y, IN_ORDER, FAR))
    )


@numba.njit(cache=True)
def _can_bomb(
    game: Game, seat: int, x: int, y: int, passable: np.ndarray, by_crate: np.ndarray, careful: bool
) -> bool:
    """Whether a bomb at (x, y) spares the teammate and leaves a way out.

    A careful way out reaches a shelter with a step to spare. Any other just leaves the blast in time.
    """
    covered = blast(game.field, x, y)
    if game.alive[seat ^ 1] and covered[game.positions[seat ^ 1, 0], game.positions[seat ^ 1, 1]]:
        return False
    walks = [(x, y, 0)]
    while walks:
        u, v, steps = walks.pop()
        exposed = covered[u - 1, v] | covered[u + 1, v] | covered[u, v - 1] | covered[u, v + 1]
        if not covered[u, v] and (by_crate[u, v] or not exposed or not careful):
            return True
        if steps < FUSE - careful:
            for dx, dy in MOVES:
                if passable[u + dx, v + dy] and (u + dx, v + dy) != (x, y):
                    walks.append((u + dx, v + dy, steps + 1))
    return False


@numba.njit(cache=True)
def _time_left(deadly_steps: int) -> int:
    steps = 0
    while not deadly_steps >> steps & 1:
        steps += 1
    return steps


@numba.njit(cache=True)
def _or_wait(move: int) -> int:
    return WAIT if move == NO_MOVE else move


@numba.njit(cache=True)
def _stands_on_bomb(game: Game, x: int, y: int) -> bool:
    for owner in range(len(game.bombs)):
        if game.countdowns[owner] >= 0 and game.bombs[owner, 0] == x and game.bombs[owner, 1] == y:
            return True
    return False


@numba.njit(cache=True)
def _is_safe(game: Game, seat: int, action: int, deadly: np.ndarray, passable: np.ndarray) -> bool:
    x, y = game.positions[seat]
    if action < WAIT:
        dx, dy = MOVES[action]
        return passable[x + dx, y + dy] and can_survive(deadly, passable, x + dx, y + dy)
    if action == BOMB and game.countdowns[seat] <= RETURNED:
        deadly, passable = deadly.copy(), passable.copy()
        add_bomb(deadly, game.field, x, y, FUSE)
        passable[x, y] = False
    return can_survive(deadly, passable, x, y)
