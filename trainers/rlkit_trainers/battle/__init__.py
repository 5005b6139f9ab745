"""A policy for Pokemon battles, and the analysis of any model on a dataset of them."""

from typing import TYPE_CHECKING, Any

from rlkit_data.errors import require

if TYPE_CHECKING:
    from rlkit_trainers.battle.analysis import analyze
    from rlkit_trainers.battle.model import load_battle_model

__all__ = ["analyze", "load_battle_model"]

# Loaded on first use, so that `rlkit-data --help` waits for neither NumPy nor torch.
_MODULES = {"analyze": "analysis", "load_battle_model": "model"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(require(f"{__name__}.{_MODULES[name]}", "train"), name)
