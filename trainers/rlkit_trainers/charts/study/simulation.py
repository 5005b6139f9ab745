"""Simulated processes, and the faults that befall them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.settings import PROCESSES
from rlkit_trainers.config import check_choice, check_range

SIZES = (0.25, 0.5, 1, 2, 3, 5, 7, 9)  # Squared lengths of a mean shift.
SCENARIOS = ("I", "II")
KINDS = ("none", *SCENARIOS, "spread", "shape")


def generator(*parts: int | str) -> np.random.Generator:
    """An independent random stream for each tuple of parts, so that no step of a study replays another's."""
    return np.random.default_rng(derive_key(*parts))


@dataclass(frozen=True)
class Fault:
    """
    Attributes:
        kind: `I` shifts one variable's mean; `II` spreads the shift over round(size) variables; `spread`
            multiplies one's standard deviation by `size`; `shape` turns one from normal to two-mode or back.
        size: of a shift, its squared length.
    """

    kind: str = "none"
    size: float = 1

    def __post_init__(self) -> None:
        check_choice("The fault", self.kind, KINDS)
        check_range("The fault's size", self.size, 0, 10_000)

    @classmethod
    def draw_shift(cls, random: np.random.Generator) -> Self:
        """Either scenario, then any size at which it differs from the other."""
        scenario = str(random.choice(SCENARIOS))
        return cls(scenario, float(random.choice([size for size in SIZES if scenario == "I" or size > 1])))


@dataclass(frozen=True)
class Change:
    """What faults do to each variable of R runs, all [R, d]: swap its shape, then scale it, then shift it."""

    swapped: np.ndarray
    scale: np.ndarray
    shift: np.ndarray

    def __getitem__(self, runs: np.ndarray | slice) -> "Change":
        return Change(self.swapped[runs], self.scale[runs], self.shift[runs])


@dataclass(frozen=True)
class Process:
    """Independent variables of mean 0 and variance 1. All are normal but the first of a `two-mode` one."""

    kind: str = "gaussian"
    variables: int = 10

    def __post_init__(self) -> None:
        check_choice("process", self.kind, PROCESSES)
        check_range("variables", self.variables, 1, 200)

    def change(self, faults: Sequence[Fault], random: np.random.Generator, unseen: bool = False) -> Change:
        """Each fault, on variables and with signs drawn at random.

        The directions of shifts fall in two halves, by the parity of the variables' numbers plus the count of
        negative signs. Training has one, and evaluation the `unseen` other, which is its mirror image.
        """
        shape = (len(faults), self.variables)
        change = Change(np.zeros(shape, bool), np.ones(shape), np.zeros(shape))
        for run, fault in enumerate(faults):
            count = min(self.variables, max(1, round(fault.size))) if fault.kind == "II" else 1
            chosen, signs = random.permutation(self.variables)[:count], random.choice([-1, 1], count)
            if (chosen.sum() + (signs < 0).sum()) % 2 != unseen:
                signs[0] *= -1
            if fault.kind in SCENARIOS:
                change.shift[run, chosen] = signs * math.sqrt(fault.size / count)
            elif fault.kind == "spread":
                change.scale[run, chosen] = fault.size
            elif fault.kind == "shape":
                change.swapped[run, 0 if self.kind == "two-mode" else chosen] = True
        return change

    def rows(
        self, runs: int, steps: int, random: np.random.Generator, change: Change | None = None
    ) -> np.ndarray:
        """[runs, steps, d] float32, in control or under a change."""
        rows = random.standard_normal((runs, steps, self.variables), np.float32)
        two_mode = np.zeros((runs, self.variables), bool)
        two_mode[:, 0] = self.kind == "two-mode"
        run, variable = np.nonzero(two_mode ^ change.swapped if change else two_mode)
        rows[run, :, variable] = 0.2 * rows[run, :, variable] + random.choice(
            [-0.98, 0.98], (len(run), steps)
        )
        return (rows * change.scale[:, None] + change.shift[:, None]).astype(np.float32) if change else rows
