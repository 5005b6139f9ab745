"""Simulators with teachers of their own. Nothing here needs torch.

Importing this package registers "rlkit/Bomberman-v0" and "rlkit/Maze-v0" with Gymnasium.
"""

from typing import Any

import gymnasium

from rlkit_schemas import ActionSpace, Box, Discrete, MultiDiscrete, Schema
from rlkit_trainers.errors import SettingError, UnsuitableError

ENVIRONMENTS = {"bomberman": "rlkit/Bomberman-v0", "maze": "rlkit/Maze-v0"}

gymnasium.register(ENVIRONMENTS["bomberman"], "rlkit_trainers.envs.bomberman:BombermanEnv")
gymnasium.register(ENVIRONMENTS["maze"], "rlkit_trainers.envs.maze:MazeEnv")


def make_env(name: str, render_mode: str | None = None) -> gymnasium.Env:
    """One of `ENVIRONMENTS`, or any Gymnasium id."""
    options: dict[str, Any] = {} if render_mode is None else {"render_mode": render_mode}
    try:
        return gymnasium.make(ENVIRONMENTS.get(name.lower(), name), disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise SettingError(
            f"The environment {name!r} cannot be made: {error}\n"
            f"Name {', '.join(ENVIRONMENTS)} or a Gymnasium id."
        ) from None


def env_schema(env: gymnasium.Env) -> Schema:
    """The environment's own `schema`, or else one that declares just its actions."""
    return getattr(env.unwrapped, "schema", None) or Schema({}, _action_space(env.action_space))


def _action_space(space: gymnasium.Space) -> ActionSpace:
    if isinstance(space, gymnasium.spaces.Discrete):
        return Discrete(int(space.n), int(space.start))
    if isinstance(space, gymnasium.spaces.MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        return MultiDiscrete(tuple(space.nvec))
    if isinstance(space, gymnasium.spaces.Box):
        return Box(tuple(space.low.flat), tuple(space.high.flat))
    raise UnsuitableError(
        f"Actions from {space} cannot be stored. Wrap them as Discrete, MultiDiscrete or Box."
    )
