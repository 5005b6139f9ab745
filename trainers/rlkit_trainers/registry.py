"""Algorithms by name: ours, and those that other packages add as entry points."""

import re
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from rlkit_data.errors import require
from rlkit_trainers.errors import SettingError

if TYPE_CHECKING:
    from rlkit_trainers.algorithm import Algorithm

_BUILT_IN = {
    "bc": "algorithms.bc",
    "deep-supervision": "algorithms.deep_supervision",
    "discrete-sac": "teachers.discrete_sac",
    "dyna": "algorithms.dyna.algorithm",
    "reinforce": "teachers.reinforce",
    "tabular": "algorithms.tabular",
    "unroll": "algorithms.unroll",
    "world-model": "algorithms.world_model",
}
_D3RLPY = ("awac", "bc", "bcq", "cql", "dqn", "dt", "iql", "sac", "td3+bc")
_D3RLPY_ALIASES = {"decisiontransformer": "dt", "doubledqn": "dqn", "td3bc": "td3+bc", "td3plusbc": "td3+bc"}
_BRIDGE = "rlkit_trainers.algorithms.d3rlpy.algorithms"


def algorithm_modules() -> dict[str, str]:
    """For each name, the module whose `ALGORITHM` is its class."""
    plugins = {point.name: point.module for point in entry_points(group="rlkit_trainers.algorithms")}
    bridged = {f"d3rlpy:{name}": _BRIDGE for name in _D3RLPY}
    return plugins | bridged | {name: f"rlkit_trainers.{module}" for name, module in _BUILT_IN.items()}


def canonical_name(name: str) -> str:
    """Ours for any spelling of one of d3rlpy's, such as "d3rlpy:DiscreteCQL" or "d3rlpy:td3_plus_bc"."""
    library, _, theirs = name.lower().partition(":")
    bare = re.sub(r"[\W_]", "", theirs).removeprefix("discrete")
    bare = _D3RLPY_ALIASES.get(bare, bare)
    return f"d3rlpy:{bare}" if library == "d3rlpy" and bare in _D3RLPY else name


def find_algorithm(name: str) -> "type[Algorithm]":
    name, modules = canonical_name(name), algorithm_modules()
    if name not in modules:
        raise SettingError(f"There is no algorithm {name!r}. Choose from {', '.join(sorted(modules))}.")
    if modules[name] == _BRIDGE:
        return require(_BRIDGE, "d3rlpy").ALGORITHMS[name]
    return require(modules[name], "train").ALGORITHM
