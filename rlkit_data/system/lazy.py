"""Public names that load on first use, so that `rlkit-data --help` waits for neither NumPy nor torch."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from rlkit_data.errors import require


def lazy_names(
    package: str, modules: Mapping[str, Sequence[str]], extra: str | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    Args:
        modules: the names that each submodule gives. One with no names is public itself.
        extra: the one to ask for if a dependency is missing.
    """
    homes = {name: module for module, names in modules.items() for name in names or [module]}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        path = f"{package}.{homes[name]}"
        module = import_module(path) if extra is None else require(path, extra)
        return getattr(module, name) if modules[homes[name]] else module

    return get, lambda: sorted({*vars(import_module(package)), *homes})
