"""The five kinds of opponent. None of them checks that it can escape a bomb before dropping it."""

import numpy as np

from rlkit_data.system.compiling import compiled
from rlkit_trainers.envs.bomberman.paths import FAR, NO_MOVE, beside, danger, head_for, occupied
from rlkit_trainers.envs.bomberman.rules import (
    BOMB,
    CRATE,
    FLOOR,
    MOVES,
    RETURNED,
    WAIT,
    Game,
    blast,
    open_tiles,
)

OPPONENTS = (
    "random_agent",
    "peaceful_agent",
    "coin_collector_agent",
    "rule_based_agent",
    "team_teacher_agent",
)
RANDOM, PEACEFUL, COIN_COLLECTOR, RULE_BASED, TEAM_TEACHER = range(len(OPPONENTS))
RANDOM_BOMB_RATE = 0.08


@compiled()
def opponent_action(game: Game, seat: int, kind: int, noise: np.ndarray) -> int:
    """The action of an opponent of `kind`. All its randomness comes from `noise`, [4] uniform in [0, 1)."""
    if kind == RANDOM and noise[1] < RANDOM_BOMB_RATE:
        return BOMB
    if kind in (RANDOM, PEACEFUL):
        return int(noise[0] * len(MOVES))

    x, y = game.positions[seat]
    deadly = danger(game)
    safe = open_tiles(game) & (deadly & 1 == 0)
    if deadly[x, y]:
        move = head_for(safe & (deadly == 0), safe, x, y, noise, FAR)
        return WAIT if move == NO_MOVE else move

    teammate, enemies = occupied(game, (seat ^ 1, seat ^ 1)), occupied(game, (seat ^ 2, seat ^ 3))
    targets = game.field == CRATE
    may_bomb = game.countdowns[seat] <= RETURNED
    if kind == RULE_BASED:
        targets = targets | enemies | teammate
    elif kind == TEAM_TEACHER:
        targets = targets | enemies
        may_bomb = may_bomb and enemies.any() and not (blast(game.field, x, y) & teammate).any()

    calm = safe & (deadly == 0)
    move = head_for(game.coins & (game.field == FLOOR), calm, x, y, noise, FAR)
    if move == NO_MOVE:
        if beside(targets)[x, y]:
            return BOMB if may_bomb else WAIT
        move = head_for(targets, calm, x, y, noise, FAR)
    return WAIT if move == NO_MOVE else move
