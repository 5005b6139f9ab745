"""Algorithms by name: ours, and those that other packages add as entry points."""

from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from rlkit_data.errors import require
from rlkit_trainers.errors import SettingError

if TYPE_CHECKING:
    from rlkit_trainers.algorithm import Algorithm

_BUILT_IN = ("bc", "deep-supervision", "dyna", "unroll", "world-model")


def algorithm_modules() -> dict[str, str]:
    """For each name, the module whose `ALGORITHM` is its class."""
    plugins = {point.name: point.module for point in entry_points(group="rlkit_trainers.algorithms")}
    return plugins | {name: f"rlkit_trainers.algorithms.{name.replace('-', '_')}" for name in _BUILT_IN}


def find_algorithm(name: str) -> "type[Algorithm]":
    modules = algorithm_modules()
    if name not in modules:
        raise SettingError(f"There is no algorithm {name!r}. Choose from {', '.join(sorted(modules))}.")
    return require(modules[name], "train").ALGORITHM
