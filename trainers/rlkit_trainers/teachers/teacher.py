"""What `teach` asks of an algorithm."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.batches.sampling import sample
from rlkit_trainers.config import PolicyConfig, setting
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.teachers.runner import EnvRunner


@dataclass(frozen=True)
class TeacherConfig(PolicyConfig):
    offline_only: ClassVar[tuple[str, ...]] = (*PolicyConfig.offline_only, "history_dropout")
    online_only: ClassVar[tuple[str, ...]] = (
        *("steps", "envs", "validate_every", "validation_episodes", "stop_at", "stop_early"),
    )

    schedule: str = "constant"
    steps: int = setting(100_000, "Steps of the environment to learn from, at most.", low=1)
    envs: int = setting(8, "Episodes that are played side by side.", low=1, high=1024)
    validate_every: int = setting(2000, "Steps between validations, which play greedily.", low=1)
    validation_episodes: int = setting(20, "Episodes in a validation.", low=2, high=1024)
    stop_at: float | None = setting(
        None, "The mean return that solves the task. By default its reward_threshold, if any.", low=-math.inf
    )
    stop_early: bool = setting(True, "Stop once the task is solved.")
    gamma: float = setting(0.99, "Discount.", high=1)
    hidden: int = setting(64, "Width of the hidden layers.", low=2)


class Teacher(PolicyAlgorithm):
    """A policy that can learn by playing. One that also implements `batches` learns from datasets too."""

    config: TeacherConfig
    objective: str | None = None  # No held-out loss says how well a policy would play.

    def __init__(self, config: TeacherConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.layout = StateLayout(schema)

    @abstractmethod
    def experience(self, runner: EnvRunner) -> Iterator[Batch]:
        """Play the runner's episodes without end, and yield a batch whenever it is time for an `update`."""

    def measure(self, batches: Sequence[Batch]) -> None:
        """Take the scale of the `states` in a dataset or in random play, once before the first update."""
        self.layout.measure(self.layout.pack(batch["states"]) for batch in batches)

    def prepare(self, dataset: Dataset) -> None:
        self.measure(sample(dataset, ["states"], self.device))

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        raise UnsuitableError(f"{self.name} learns only by playing. Use `rlkit-data teach`.")

    def assess(self, dataset: Dataset) -> dict[str, float]:
        """How near the policy comes to the logged teacher, which it need not have tried to."""
        metrics = imitation.likeness(self.decide, self.schema, dataset, self.device)
        metrics.pop("loss", None)  # Scores need not be log-probabilities.
        return metrics
