"""A policy for Pokemon battles, and the analysis of any model on a dataset of them."""

from typing import TYPE_CHECKING

from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_trainers.battle.analysis import analyze
    from rlkit_trainers.battle.model import load_battle_model

__all__ = ["analyze", "load_battle_model"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {"analysis": ["analyze"], "model": ["load_battle_model"]},
    extra="train",
)
