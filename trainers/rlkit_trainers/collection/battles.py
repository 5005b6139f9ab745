"""`collect --env showdown`: play battles on a private server, and keep the player's view of each."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from rlkit_data import Episode
from rlkit_data.errors import SettingError
from rlkit_schemas import Schema
from rlkit_trainers.battle.arena import SCRIPTS, SELF, SHOWDOWN, TEACHER, Contestant, name_of, open_arena
from rlkit_trainers.collection.exploration import Explorer, boltzmann, epsilon_greedy

_WAYS = {"epsilon-greedy": epsilon_greedy, "boltzmann": boltzmann}
_EPSILON = 0.2

logger = logging.getLogger(__name__)


def battle_episodes(
    player: Contestant,
    opponent: Contestant | None,
    count: int,
    seed: int,
    explorer: Explorer,
    like: Schema | None,
    *,
    format: str | None,
    team: str | os.PathLike[str] | None,
) -> Iterator[Episode]:
    """`count` episodes: one for each battle, or against "self", one for each side.

    Args:
        like: the schema of the dataset that they are for, if it exists.
    """
    if explorer.way not in (None, *_WAYS):
        raise SettingError(f"{explorer.way} counts states, and no two of a battle are alike. Use boltzmann.")
    if player == "random":
        explorer = Explorer("epsilon-greedy", 1.0)
    elif explorer.way is None:
        explorer = Explorer("epsilon-greedy", _EPSILON)
        logger.warning(
            "%d%% of the choices are random, so that `train battle` can learn which are better. "
            "Choose otherwise with --epsilon.",
            100 * _EPSILON,
        )
    elif explorer.strength == 0:
        explorer = Explorer()

    def explore(model: Any) -> Any:
        nonlocal like
        like = like or model.schema
        return model if explorer.way is None else _Exploring(model, explorer, seed)

    format = format or (like.hints.get("action_space") if like else None)
    epsilon = explorer.strength if explorer.way == "epsilon-greedy" else 0.0
    arena = open_arena(player, opponent, format=format, team=team, explore=explore, epsilon=epsilon)
    name = name_of(player)
    if explorer.way == "boltzmann" and name in SCRIPTS:
        raise SettingError(f"{name} has no scores to sample by. Explore with --epsilon.")
    metadata = {
        "env": SHOWDOWN,
        "policy": name,
        "against": name_of(opponent or TEACHER),
        **explorer.settings(),
    }
    return _played(arena, count, seed, like, opponent == SELF, metadata)


def _played(
    arena: Any, count: int, seed: int, like: Schema | None, both: bool, metadata: dict[str, Any]
) -> Iterator[Episode]:
    with closing(arena.play(-(-count // 2) if both else count, seed)) as games:
        for episode in islice((view for game in games for view in game.episodes(like, both)), count):
            yield replace(episode, metadata={**episode.metadata, **metadata})


class _Exploring:
    """A model whose `act` draws its actions."""

    def __init__(self, model: Any, explorer: Explorer, seed: int) -> None:
        self.schema, self.new_history, self._model = model.schema, model.new_history, model
        self._chances, self._strength = _WAYS[str(explorer.way)], explorer.strength
        self._rng = np.random.default_rng(seed)

    def act(self, states: np.ndarray, action_masks: np.ndarray, *, histories: Sequence[Any]) -> np.ndarray:
        actions = []
        for scores in self._model.scores(states, action_masks, None, histories):
            legal = np.flatnonzero(np.isfinite(scores))
            actions.append(
                self._rng.choice(legal, p=self._chances(scores[legal].astype(float), self._strength))
            )
        return np.array(actions)
