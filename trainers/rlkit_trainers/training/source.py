"""What the training loop feeds an algorithm, for how long, and how it judges the result."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_trainers.algorithm import Algorithm, Batch
from rlkit_trainers.batches.history import forget
from rlkit_trainers.config import Config, PolicyConfig
from rlkit_trainers.runs.run import Run

MAX_EPOCHS = 300  # A bound on the epochs that follow from the default of `Config.updates`.
MAX_VALIDATIONS = 25  # A run of more epochs validates every few of them.

logger = logging.getLogger(__name__)


class TrainingSource(ABC):
    """Batches from a dataset for `fit`, or from an environment for `teach`.

    Attributes:
        unit: what `total`, `validate_every` and `position` count.
        objective: the key of `assess` that chooses the best weights. With None, the latest are kept.
    """

    unit: str
    total: int
    validate_every: int
    objective: str | None
    maximise: bool

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]:
        """Batches from where the source stands. The loop asks again if they end before `total`."""

    @abstractmethod
    def position(self, updates: int) -> int: ...

    @abstractmethod
    def milestone(self, updates: int) -> dict[str, float]:
        """The position, as a row of metrics gives it."""

    @abstractmethod
    def assess(self) -> dict[str, float]:
        """Validation metrics of the current weights."""

    def summary(self) -> dict[str, float]:
        """Training metrics since the last call, beside those that `update` returns."""
        return {}

    @abstractmethod
    def is_finished(self, metrics: Mapping[str, float]) -> bool: ...

    @abstractmethod
    def conclude(self, run: Run) -> None:
        """Add to the finished run. The algorithm has its best weights again."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class OfflineSource(TrainingSource):
    """Epochs of the training episodes, judged on the validation episodes. Only `updates` cuts one short."""

    unit = "update"

    def __init__(
        self, algorithm: Algorithm, train: Dataset, valid: Dataset, seed: int, updates: int | None
    ) -> None:
        self._algorithm, self._valid, self._batches = algorithm, valid, algorithm.batches(train, seed)
        self._train = train
        config, epoch = algorithm.config, len(self._batches)
        if epoch == 0:
            raise UnsuitableError("it has no step with a known outcome to learn from. Log longer episodes.")
        self.total = updates or epoch * (config.epochs or _default_epochs(config, epoch))
        self.validate_every = math.ceil(self.total / epoch / MAX_VALIDATIONS) * epoch
        self.objective, self.maximise = algorithm.objective, algorithm.maximise
        self._seed, self._dropout = seed, 0.0
        if isinstance(config, PolicyConfig) and algorithm.history:
            self._dropout = config.history_dropout_for(algorithm.schema.hints)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            yield forget(batch, self._dropout, self._seed) if self._dropout else batch

    def position(self, updates: int) -> int:
        return updates

    def milestone(self, updates: int) -> dict[str, float]:
        return {"epoch": updates / len(self._batches)}

    def assess(self) -> dict[str, float]:
        return self._algorithm.assess(self._valid)

    def is_finished(self, metrics: Mapping[str, float]) -> bool:
        return self._algorithm.is_finished(metrics)

    def conclude(self, run: Run) -> None:
        self._algorithm.eval().illustrate(self._valid, run.path)
        for doubt in self._algorithm.doubts(self._train):
            logger.warning("%s", doubt)

    def state_dict(self) -> dict[str, Any]:
        return self._batches.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._batches.load_state_dict(state)


def _default_epochs(config: Config, epoch: int) -> int:
    nearest = round(config.updates / epoch)
    epochs = min(max(nearest, config.min_epochs), MAX_EPOCHS)
    if epochs != nearest:
        logger.warning(
            "Making %s updates in %s epochs, as the usual %s would be too %s for this dataset. "
            "Choose otherwise with --updates.",
            *(epochs * epoch, epochs, config.updates, "few" if epochs > nearest else "many"),
        )
    return epochs
