"""Things found by name: converters, commands, algorithms and teachers, ours and those of other packages."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from rlkit_data.errors import RlkitError, require


def find_plugins(group: str, built_in: Mapping[str, str] | None = None) -> dict[str, EntryPoint]:
    """The entry points of a group by name, without importing any.

    Args:
        built_in: further ones, each as "module" or "module:attribute". No package can take their names.
    """
    ours = [EntryPoint(name, value, group) for name, value in (built_in or {}).items()]
    return {entry.name: entry for entry in [*entry_points(group=group), *ours]}


def load_plugin(entry: EntryPoint, extra: str | None = None) -> Any:
    """What the entry point names. If it lacks a dependency, `extra` is the one to ask for."""
    if extra is not None:
        require(entry.module, extra)
    try:
        return entry.load()
    except ImportError as error:
        raise RlkitError(
            f"The plug-in '{entry.name}' ({entry.value}) cannot be imported: {error}. "
            "Repair or uninstall the package that adds it."
        ) from None
