"""Algorithms and teachers by name, ours and other packages'. Listing them imports no torch."""

import re
from importlib.metadata import EntryPoint
from typing import Any

from rlkit_data.errors import SettingError
from rlkit_data.system.plugins import find_plugins, load_plugin

_GROUP = "rlkit_trainers.algorithms"
_ALGORITHMS = {
    "bc": "rlkit_trainers.algorithms.bc",
    "deep-supervision": "rlkit_trainers.algorithms.deep_supervision",
    "discrete-sac": "rlkit_trainers.teachers.discrete_sac",
    "dyna": "rlkit_trainers.algorithms.dyna",
    "reinforce": "rlkit_trainers.teachers.reinforce",
    "tabular": "rlkit_trainers.algorithms.tabular",
    "unroll": "rlkit_trainers.algorithms.unroll",
    "world-model": "rlkit_trainers.algorithms.world_model",
}
_SB3 = {
    name: f"rlkit_trainers.teachers.sb3.algorithms:{name.upper()}" for name in ("a2c", "dqn", "ppo", "sac")
}
_SB3["skills"] = "rlkit_trainers.teachers.sb3.skills:Skills"
_D3RLPY = ("awac", "bc", "bcq", "cql", "dqn", "dt", "iql", "sac", "td3+bc")
_D3RLPY_ALIASES = {"decisiontransformer": "dt", "doubledqn": "dqn", "td3bc": "td3+bc", "td3plusbc": "td3+bc"}
_D3RLPY_MODULE = "rlkit_trainers.algorithms.d3rlpy.algorithms"
TEACHERS = sorted([*_SB3, "discrete-sac", "reinforce"])


def installed_algorithms() -> dict[str, EntryPoint]:
    """For each name, the module whose `ALGORITHM` is its class."""
    return find_plugins(_GROUP, _ALGORITHMS | {f"d3rlpy:{name}": _D3RLPY_MODULE for name in _D3RLPY})


def canonical_name(name: str) -> str:
    """Ours for any spelling of one of d3rlpy's, such as "d3rlpy:DiscreteCQL" or "d3rlpy:td3_plus_bc"."""
    library, _, theirs = name.lower().partition(":")
    bare = re.sub(r"[\W_]", "", theirs).removeprefix("discrete")
    bare = _D3RLPY_ALIASES.get(bare, bare)
    return f"d3rlpy:{bare}" if library == "d3rlpy" and bare in _D3RLPY else name


def find_algorithm(name: str) -> type[Any]:
    """The subclass of `Algorithm` that has this name."""
    name, entries = canonical_name(name), installed_algorithms()
    if name not in entries:
        raise SettingError(f"There is no algorithm {name!r}. Choose from {', '.join(sorted(entries))}.")
    if entries[name].module == _D3RLPY_MODULE:
        return load_plugin(entries[name], "d3rlpy").ALGORITHMS[name]
    found = load_plugin(entries[name], "train")
    return getattr(found, "ALGORITHM", found)


def is_installed(kind: type[Any]) -> bool:
    """Whether its name finds this very class, and not one that it has inherited the name from."""
    if kind.name in _SB3:
        return kind.__module__.startswith("rlkit_trainers.")
    return kind.name in installed_algorithms() and find_algorithm(kind.name) is kind


def is_ours(kind: type[Any]) -> bool:
    """Whether it comes with rlkit-data, and not from a script or another package."""
    return is_installed(kind) and (
        kind.name in _SB3 or installed_algorithms()[kind.name].module.startswith("rlkit_trainers.")
    )


def find_teacher(name: str) -> type[Any]:
    """One of `TEACHERS`, or a subclass of `Teacher` that a package has added as an algorithm."""
    if name in _SB3:
        return load_plugin(find_plugins(_GROUP, _SB3)[name], "teachers")
    if name in installed_algorithms() and hasattr(kind := find_algorithm(name), "experience"):
        return kind
    raise SettingError(f"There is no teacher {name!r}. Choose from {', '.join(TEACHERS)}.")
