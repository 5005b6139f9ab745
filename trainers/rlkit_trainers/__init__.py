"""Train policies and world models from a dataset, and prove them by playing."""

from typing import TYPE_CHECKING, Any

from rlkit_data.errors import require

if TYPE_CHECKING:
    from rlkit_trainers.collection import collect
    from rlkit_trainers.evaluation import evaluate
    from rlkit_trainers.inference import load_policy, load_world_model
    from rlkit_trainers.loop import fit
    from rlkit_trainers.runs import Run

__all__ = ["Run", "collect", "evaluate", "fit", "load_policy", "load_world_model"]

# Loaded on first use, so that `rlkit-data --help` waits for neither NumPy nor torch.
_MODULES = {
    "Run": "runs",
    "collect": "collection",
    "evaluate": "evaluation",
    "fit": "loop",
    "load_policy": "inference",
    "load_world_model": "inference",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rlkit_trainers' has no attribute '{name}'")
    return getattr(require(f"rlkit_trainers.{_MODULES[name]}", "train"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
