"""What is public: the names, with their arguments, and the commands, with their flags.

python -m scripts.surface > tests/surface/frozen/VERSION.json    records it for a release
"""

import inspect
import json
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import Any

import click

from rlkit_data.cli import main

PUBLIC: dict[str, tuple[str, ...]] = {  # A module and its public names; where none are given, its `__all__`.
    "rlkit_data": (),
    "rlkit_data.checks": (),
    "rlkit_data.conversion": (),
    "rlkit_data.converter": ("Doubt", "Elsewhere", "Flag", "Note", "ReadOptions", "Reading", "Rejected"),
    "rlkit_data.delimited": (),
    "rlkit_data.errors": ("DamageError", "FormatError", "RlkitError"),
    "rlkit_data.export": (),
    "rlkit_data.export.typed_json": ("loads",),
    "rlkit_data.progress": ("progress_bar",),
    "rlkit_data.returns": (),
    "rlkit_schemas": (),
    "rlkit_schemas.named": (),
    "rlkit_converters.keys": ("read_record",),
    "rlkit_converters.showdown": (),
    "rlkit_converters.showdown.play": (),
    "rlkit_trainers": (),
    "rlkit_trainers.algorithm": ("Algorithm", "PolicyAlgorithm"),
    "rlkit_trainers.algorithms.bc": ("BC",),
    "rlkit_trainers.config": ("Config",),
    "rlkit_trainers.optimizer": ("Optimizer",),
    "rlkit_trainers.battle": (),
    "rlkit_trainers.charts": (),
    "rlkit_trainers.charts.forest": (),
    "rlkit_trainers.charts.inputs": ("observe",),
    "rlkit_trainers.charts.rules": ("Highest", "Rule", "Runs"),
    "rlkit_trainers.envs": (),
    "rlkit_trainers.envs.arm": (),
    "rlkit_trainers.envs.bomberman": (),
    "rlkit_trainers.tabular": (),
}
_MEMBER_KINDS = (property, cached_property, classmethod, staticmethod)


def exports(module_name: str) -> dict[str, Any]:
    module = import_module(module_name)
    return {name: getattr(module, name) for name in PUBLIC[module_name] or module.__all__}


def members(value: Any) -> dict[str, Any]:
    """The public methods and properties that a class defines itself."""
    own = vars(value) if inspect.isclass(value) else {}
    return {
        name: getattr(value, name)
        for name, member in own.items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, _MEMBER_KINDS))
    }


def parameters(value: Any) -> list[inspect.Parameter] | None:
    """Without `self` and annotations. None for what is not called, or takes what a built-in does."""
    if not callable(value):
        return None
    try:
        found = inspect.signature(value).parameters.values()
    except ValueError:
        return None
    return [one.replace(annotation=one.empty) for one in found if one.name != "self"]


def flags(command: click.Command = main, path: str = "rlkit-data") -> Iterator[tuple[str, list[str]]]:
    """Of the command and of each below it."""
    context = click.Context(command)
    options = [one for one in command.get_params(context) if isinstance(one, click.Option)]
    yield path, sorted(flag for one in options for flag in [*one.opts, *one.secondary_opts])
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if below := command.get_command(context, name):
                yield from flags(below, f"{path} {name}")


def record() -> dict[str, dict[str, Any]]:
    """An argument is written as in a signature, with `...` for its default."""
    names = {}
    for module in PUBLIC:
        for name, value in exports(module).items():
            names[f"{module}.{name}"] = value
            names |= {f"{module}.{name}.{key}": member for key, member in members(value).items()}
    return {
        "names": {name: _outline(parameters(value)) for name, value in names.items()},
        "flags": {command: " ".join(found) for command, found in flags()},
    }


def _outline(found: list[inspect.Parameter] | None) -> str | None:
    if found is None:
        return None
    bare = [one if one.default is one.empty else one.replace(default=...) for one in found]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


if __name__ == "__main__":
    print(json.dumps(record(), indent=1))
