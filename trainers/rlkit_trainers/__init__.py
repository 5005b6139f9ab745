"""Train policies and world models from a dataset, and prove them by playing."""

from typing import TYPE_CHECKING

from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_trainers.algorithm import Algorithm, PolicyAlgorithm
    from rlkit_trainers.charts.fitted.chart import load_chart
    from rlkit_trainers.collection.collect import collect
    from rlkit_trainers.comparison.compare import compare
    from rlkit_trainers.config import Config, PolicyConfig
    from rlkit_trainers.evaluation.estimate import estimate_return
    from rlkit_trainers.evaluation.evaluate import evaluate
    from rlkit_trainers.export.export import export_policy
    from rlkit_trainers.inference.policy import Policy, load_policy, load_world_model
    from rlkit_trainers.runs.run import Run
    from rlkit_trainers.teachers.teaching import teach
    from rlkit_trainers.training.loop import fit

__all__ = [
    "Algorithm",
    "Config",
    "Policy",
    "PolicyAlgorithm",
    "PolicyConfig",
    "Run",
    "collect",
    "compare",
    "estimate_return",
    "evaluate",
    "export_policy",
    "fit",
    "load_chart",
    "load_policy",
    "load_world_model",
    "teach",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "algorithm": ["Algorithm", "PolicyAlgorithm"],
        "charts.fitted.chart": ["load_chart"],
        "collection.collect": ["collect"],
        "comparison.compare": ["compare"],
        "config": ["Config", "PolicyConfig"],
        "evaluation.estimate": ["estimate_return"],
        "evaluation.evaluate": ["evaluate"],
        "export.export": ["export_policy"],
        "inference.policy": ["Policy", "load_policy", "load_world_model"],
        "training.loop": ["fit"],
        "runs.run": ["Run"],
        "teachers.teaching": ["teach"],
    },
    extra="train",
)
