"""Offline reinforcement learning on one small, checked, versioned episode format."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlkit_data.checks import check
    from rlkit_data.conversion import convert
    from rlkit_data.dataset import Dataset, load_dataset
    from rlkit_data.episode import Episode, build_episode
    from rlkit_data.errors import RlkitError
    from rlkit_data.loader.mixture import mix
    from rlkit_data.store.maintenance import compact, gc
    from rlkit_data.store.overlay import set_fields
    from rlkit_data.store.verification import verify
    from rlkit_data.store.writer import DatasetWriter

__all__ = [
    "Dataset",
    "DatasetWriter",
    "Episode",
    "RlkitError",
    "build_episode",
    "check",
    "compact",
    "convert",
    "gc",
    "load_dataset",
    "mix",
    "set_fields",
    "verify",
]

# Loaded on first use, so that `rlkit-data --help` does not wait for NumPy.
_MODULES = {
    "Dataset": "dataset",
    "DatasetWriter": "store.writer",
    "Episode": "episode",
    "RlkitError": "errors",
    "build_episode": "episode",
    "check": "checks",
    "compact": "store.maintenance",
    "convert": "conversion",
    "gc": "store.maintenance",
    "load_dataset": "dataset",
    "mix": "loader.mixture",
    "set_fields": "store.overlay",
    "verify": "store.verification",
}


def __getattr__(name: str) -> Any:
    if name == "returns":
        return import_module("rlkit_data.returns")
    if name not in _MODULES:
        raise AttributeError(f"module 'rlkit_data' has no attribute '{name}'")
    return getattr(import_module(f"rlkit_data.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
