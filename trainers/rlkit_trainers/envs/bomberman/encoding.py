"""What an agent is shown: the `game_states` snapshot, and its encoding as nine channels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlkit_trainers.envs.bomberman.rules import CRATE, FIRE, FLOOR, FUSE, RETURNED, SEATS, WALL, Game, blast

CHANNELS = 9
WALLS, CRATES, FLOORS, COINS, BOMBS, FIRES, AGENT, TEAMMATE, ENEMIES = range(CHANNELS)
FIRE_SCALE = 6


def snapshot(game: Game, names: Sequence[str], step: int) -> dict[str, Any]:
    """The round as seat 0 sees it, with the keys and types of an item of `game_states`."""
    countdowns = game.countdowns.tolist()
    agents = [
        (names[seat], int(game.scores[seat]), countdowns[seat] <= RETURNED, tuple(game.positions[seat]))
        for seat in range(SEATS)
    ]
    ticking = [seat for seat in game.bomb_ranks.argsort() if countdowns[seat] >= 0]
    fire = np.zeros(game.field.shape)
    for seat in range(SEATS):
        if countdowns[seat] == FIRE:
            fire[blast(game.field, *game.bombs[seat])] = 1.0
    return {
        "round": 1,
        "step": step,
        "field": game.field.copy(),
        "self": agents[0],
        "others": [agents[seat] for seat in range(1, SEATS) if game.alive[seat]],
        "bombs": [(tuple(game.bombs[seat]), countdowns[seat]) for seat in ticking],
        "coins": list(zip(*np.nonzero(game.coins & (game.field == FLOOR)), strict=True)),
        "user_input": None,
        "explosion_map": fire,
    }


def encode(game_state: Mapping[str, Any]) -> np.ndarray:
    """One item of `game_states` as float32 [9, 17, 17], with the axes channel, x and y.

    A bomb is shown as its timer / 4, so one that is about to explode cannot be seen.
    """
    field = game_state["field"]
    state = np.zeros((CHANNELS, *field.shape), np.float32)
    state[WALLS], state[CRATES], state[FLOORS] = field == WALL, field == CRATE, field == FLOOR
    state[FIRES] = game_state["explosion_map"] / FIRE_SCALE
    for x, y in game_state["coins"]:
        state[COINS, x, y] = 1
    for (x, y), timer in game_state["bombs"]:
        state[BOMBS, x, y] = timer / FUSE
    name, _, _, (x, y) = game_state["self"]
    state[AGENT, x, y] = 1
    for other, _, _, (x, y) in game_state["others"]:
        state[TEAMMATE if _team(other) == _team(name) else ENEMIES, x, y] = 1
    return state


def _team(name: str) -> str:
    return name.partition("_")[0]
