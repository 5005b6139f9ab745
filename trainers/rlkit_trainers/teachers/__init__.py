"""Teachers: policies that learn by playing an environment. Loading this module imports no torch."""

import io
from contextlib import redirect_stderr, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from rlkit_data.errors import require
from rlkit_trainers.errors import SettingError
from rlkit_trainers.registry import algorithm_modules, find_algorithm

if TYPE_CHECKING:
    from rlkit_trainers.teachers.teacher import Teacher

TEACHERS = {  # A name, and its module, class and extra.
    "a2c": ("teachers.sb3.algorithms", "A2C", "teachers"),
    "discrete-sac": ("teachers.discrete_sac", "DiscreteSAC", "train"),
    "dqn": ("teachers.sb3.algorithms", "DQN", "teachers"),
    "ppo": ("teachers.sb3.algorithms", "PPO", "teachers"),
    "reinforce": ("teachers.reinforce", "Reinforce", "train"),
    "sac": ("teachers.sb3.algorithms", "SAC", "teachers"),
    "skills": ("teachers.sb3.skills", "Skills", "teachers"),
}


def find_teacher(name: str) -> "type[Teacher]":
    """One of `TEACHERS`, or a subclass of `Teacher` that a package has added as an algorithm."""
    if name in TEACHERS:
        module, attribute, extra = TEACHERS[name]
        if extra == "teachers":
            _quiet_old_gym()
        return getattr(require(f"rlkit_trainers.{module}", extra), attribute)
    if name in algorithm_modules() and hasattr(kind := find_algorithm(name), "experience"):
        return kind  # type: ignore[return-value]
    raise SettingError(f"There is no teacher {name!r}. Choose from {', '.join(TEACHERS)}.")


def _quiet_old_gym() -> None:
    """stable-baselines3 imports it if it is installed, as it is beside d3rlpy, and it prints a notice."""
    with redirect_stderr(io.StringIO()), suppress(ImportError):
        import_module("gym")
