"""Our own simulators. Nothing here needs torch.

Importing this package registers the ids in `ENVIRONMENTS` with Gymnasium.
"""

from collections.abc import Callable
from typing import Any

import gymnasium

from rlkit_data.errors import SettingError
from rlkit_data.recording.spaces import env_schema

__all__ = ["ENVIRONMENTS", "EnvSource", "env_name", "env_schema", "make_env"]

ENVIRONMENTS = {
    "arm": "rlkit/Arm-v0",
    "arm-sparse": "rlkit/ArmSparse-v0",
    "arm-unsafe": "rlkit/ArmUnsafe-v0",
    "bomberman": "rlkit/Bomberman-v0",
    "maze": "rlkit/Maze-v0",
}
EnvSource = str | Callable[[], gymnasium.Env]
"""One of `ENVIRONMENTS`, any Gymnasium id, or a function that makes a new environment at each call."""

gymnasium.register(ENVIRONMENTS["arm"], "rlkit_trainers.envs.arm:shaped_arm")
gymnasium.register(ENVIRONMENTS["arm-sparse"], "rlkit_trainers.envs.arm:safe_arm")
gymnasium.register(ENVIRONMENTS["arm-unsafe"], "rlkit_trainers.envs.arm:ArmEnv")
gymnasium.register(ENVIRONMENTS["bomberman"], "rlkit_trainers.envs.bomberman:BombermanEnv")
gymnasium.register(ENVIRONMENTS["maze"], "rlkit_trainers.envs.maze:MazeEnv")


def make_env(name: EnvSource, render_mode: str | None = None) -> gymnasium.Env:
    if callable(name):
        return name()
    if not isinstance(name, str):
        raise SettingError(f"env is {name}. Give its id, or a function that makes a new one at each call.")
    options: dict[str, Any] = {} if render_mode is None else {"render_mode": render_mode}
    try:
        return gymnasium.make(ENVIRONMENTS.get(name.lower(), name), disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise SettingError(
            f"The environment {name!r} cannot be made: {error}\n"
            f"Name {', '.join(ENVIRONMENTS)} or a Gymnasium id."
        ) from None


def env_name(env: EnvSource) -> str:
    """What runs, datasets and messages call it."""
    return env if isinstance(env, str) else getattr(getattr(env, "func", env), "__name__", "the environment")
