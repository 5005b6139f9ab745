"""A rule-based teacher that collects coins, clears crates, hunts, and escapes its own bombs.

It has no memory and breaks ties in a fixed order, so its advice is a function of the board alone.
"""

import numpy as np

from rlkit_data.system.compiling import compiled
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
    DOWN,
    FLOOR,
    FUSE,
    LEFT,
    MOVES,
    REACH,
    RETURNED,
    RIGHT,
    SIZE,
    UP,
    WAIT,
    Game,
    blast,
    open_tiles,
)

IN_ORDER = np.zeros(len(MOVES))


@compiled()
def teacher_action(game: Game, seat: int) -> int:
    """What the teacher wants to do, unless that is certain death and something else is not."""
    x, y = game.positions[seat]
    deadly, passable = danger(game), open_tiles(game)
    passable[x, y] = not _holds_bomb(game, x, y)
    wanted = _wanted_action(game, seat, deadly, passable)
    for action in (wanted, WAIT, UP, RIGHT, DOWN, LEFT):
        if _is_safe(game, seat, action, deadly, passable):
            return action
    return wanted


@compiled()
def _wanted_action(game: Game, seat: int, deadly: np.ndarray, passable: np.ndarray) -> int:
    """Flee; sit out a blast nearby; fetch a coin; bomb; chase an enemy; or walk to a crate.

    BOMB is advised even while the last bomb is not back. It does no harm then, and no channel tells a
    student whether it has its bomb.
    """
    x, y = game.positions[seat]
    threatened = deadly > 1  # By a bomb, and not just by fire that is gone after this step.
    uncontested = passable & ~beside(
        occupied(game, (seat ^ 1, seat ^ 2, seat ^ 3))
    )  # Nobody can step in first.
    if threatened[x, y]:
        move = head_for(uncontested & ~threatened, uncontested, x, y, IN_ORDER, REACH)
        if move == NO_MOVE:
            move = head_for(passable & ~threatened, passable, x, y, IN_ORDER, FAR)
        return WAIT if move == NO_MOVE else move
    if beside(threatened)[x, y]:
        return WAIT

    by_crate, enemies = beside(game.field == CRATE), occupied(game, (seat ^ 2, seat ^ 3))
    move = head_for(game.coins & (game.field == FLOOR), passable, x, y, IN_ORDER, FAR)
    if move == NO_MOVE:
        in_range = beside(beside(enemies))[x, y] or (blast(game.field, x, y) & enemies).any()
        if (by_crate[x, y] or in_range) and _can_bomb(game, seat, x, y, uncontested, FUSE - 1):
            return BOMB
        move = head_for(enemies, passable, x, y, IN_ORDER, FAR)
    for escape in (
        FUSE - 1,
        FUSE,
    ):  # A step to spare allows for being blocked, but one cannot always have it.
        if move == NO_MOVE:
            sites = by_crate & passable
            for u, v in np.ndindex(SIZE, SIZE):
                sites[u, v] = sites[u, v] and _can_bomb(game, seat, u, v, uncontested, escape)
            if sites[x, y]:
                return BOMB
            move = head_for(sites, passable, x, y, IN_ORDER, FAR)
    return WAIT if move == NO_MOVE else move


@compiled()
def _can_bomb(game: Game, seat: int, x: int, y: int, passable: np.ndarray, escape: int) -> bool:
    """Whether a bomb at (x, y) spares the teammate, and its blast can be left in `escape` steps."""
    covered = blast(game.field, x, y)
    if game.alive[seat ^ 1] and covered[game.positions[seat ^ 1, 0], game.positions[seat ^ 1, 1]]:
        return False
    for dx, dy in MOVES:
        for steps in range(1, escape + 1):
            u, v = x + steps * dx, y + steps * dy
            if not passable[u, v]:
                break
            if not covered[u, v] or (
                steps < escape and (passable[u + dy, v + dx] or passable[u - dy, v - dx])
            ):
                return True
    return False


@compiled()
def _holds_bomb(game: Game, x: int, y: int) -> bool:
    return ((game.countdowns >= 0) & (game.bombs[:, 0] == x) & (game.bombs[:, 1] == y)).any()


@compiled()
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
