"""The environment `showdown`: who may play there. The converters' package runs the battles, as a plug-in."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlkit_data.errors import SettingError, require
from rlkit_data.system.plugins import find_plugins, load_plugin

SHOWDOWN = "showdown"
SELF = "self"
TEACHER = "heuristics"
SCRIPTS = ("random", "max-power", TEACHER)

Contestant = str | os.PathLike[str] | Any
"""One of poke-env's scripted players by name, a run, or the model that `load_battle_model` gives."""


def is_showdown(env: object, **options: object) -> bool:
    """Whether `env` is the one for battles. If not, none of the `options` that only it has may be set."""
    found = isinstance(env, str) and env.lower() == SHOWDOWN
    if not found and (given := [name for name, value in options.items() if value is not None]):
        raise SettingError(f"--{given[0]} is for --env {SHOWDOWN}. Leave it out.")
    return found


def open_arena(
    player: Contestant,
    opponent: Contestant | None,
    *,
    format: str | None,
    team: str | os.PathLike[str] | None,
    device: str = "cpu",
    explore: Callable[[Any], Any] = lambda model: model,
    epsilon: float = 0.0,
) -> Any:
    """A `rlkit_converters.showdown.play.arena.Arena`.

    Args:
        opponent: by default the teacher. "self" is another of `player`, which explores as much.
        explore: makes the player's model explore.
        epsilon: the chance that a scripted player makes a random choice.
    """
    arena = load_plugin(find_plugins("rlkit_trainers.arenas")[SHOWDOWN], SHOWDOWN)

    def resolve(who: Contestant) -> Any:
        if who == "teacher" or who in SCRIPTS:
            return TEACHER if who == "teacher" else who
        if not isinstance(who, str | os.PathLike):
            if not hasattr(who, "schema"):
                raise SettingError("Battles are played by a run. Give its folder, or load_battle_model(run).")
            return who
        if not Path(who).expanduser().exists():
            raise SettingError(f"There is no player '{who}'. Give a run, or one of {', '.join(SCRIPTS)}.")
        return require("rlkit_trainers.battle.model", "train").load_battle_model(who, device=device)

    first = resolve(player)
    first = first if isinstance(first, str) else explore(first)
    second = first if opponent == SELF else resolve(opponent or TEACHER)
    epsilons = (epsilon, epsilon if opponent == SELF else 0.0)
    return arena(first, second, format=format, team=team and Path(team).expanduser(), epsilons=epsilons)


def name_of(who: Contestant) -> str:
    """What a result or a dataset calls a player. For a run that is its label, and never its path."""
    if who in ("teacher", SELF, *SCRIPTS):
        return TEACHER if who == "teacher" else str(who)
    if isinstance(who, str | os.PathLike):
        return require("rlkit_trainers.runs.run", "train").Run(who).label
    return "policy"
