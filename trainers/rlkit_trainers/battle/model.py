"""A run's policy together with its forecasts, with NumPy in and NumPy out."""

import os
from typing import Any

import numpy as np
import torch

from rlkit_data.errors import UnsuitableError
from rlkit_trainers.algorithm import Algorithm, PolicyAlgorithm
from rlkit_trainers.batches.sampling import to_tensors
from rlkit_trainers.battle.numbering import Numbering
from rlkit_trainers.distributed import find_device
from rlkit_trainers.inference.policy import Policy
from rlkit_trainers.runs.run import Run


class BattleModel(Policy):
    """Any policy that was trained on battles.

    Attributes:
        schema: of the dataset that it learnt from, which names its features and its action space.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        if not isinstance(algorithm, PolicyAlgorithm):
            raise UnsuitableError(f"A {algorithm.name} run has no policy. Train battle or bc.")
        Numbering(algorithm.schema)
        super().__init__(algorithm)
        self.schema = algorithm.schema

    def forecast(self, states: Any) -> dict[str, np.ndarray]:
        """Probabilities of `wins` [B], `move_orders` [B, 65], `kos` and `switches` [B, 4].

        Empty for a run without those heads.
        """
        forecast = getattr(self._algorithm, "forecast", None)
        if forecast is None:
            return {}
        with torch.no_grad():
            heads = forecast(**to_tensors({"states": states}, self._algorithm.device))
        return {name: probabilities.cpu().numpy() for name, probabilities in heads.items()}


def load_battle_model(run: str | os.PathLike[str], *, device: str = "cpu") -> BattleModel:
    """The model of a run on battles, with its best weights."""
    try:
        return BattleModel(Run(run).load(find_device(device)))
    except UnsuitableError as error:
        raise UnsuitableError(f"{os.fspath(run)} is not a policy for battles: {error}") from None
