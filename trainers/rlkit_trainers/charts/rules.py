"""Rules that turn a chart's statistics into one score a step. It alarms when that exceeds a threshold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce

import numpy as np

from rlkit_trainers.charts.run_lengths import find_limit

_STEP = 0.4  # By which the search for a threshold widens, in standard deviations.


@dataclass(frozen=True)
class Runs:
    """What charts have seen since they started.

    Attributes:
        excess: [R, T, K], see `Limits.excess`.
        pool, order: the rows are `pool[order]`, [R, T, d].
        evidence: [R, T, 6], of each kind of fault in one variable; or None where no rule weighs it.
    """

    excess: np.ndarray
    pool: np.ndarray
    order: np.ndarray
    evidence: np.ndarray | None = None

    @classmethod
    def of(cls, excess: np.ndarray, rows: np.ndarray, evidence: np.ndarray | None = None) -> "Runs":
        order = np.arange(excess[..., 0].size).reshape(rows.shape[:2])
        return cls(excess, rows.reshape(-1, rows.shape[2]), order, evidence)


class Rule(ABC):
    """Chooses at each step which statistic to test. It may look back up to MEMORY - MAX_WINDOW rows.

    Attributes:
        choices: the statistics that it chooses from, by their place in `Design.names`.
    """

    choices: tuple[int, ...]

    @abstractmethod
    def choose(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        """[N], the statistic to test at each of N steps. One of `choices` is ready at each."""

    def scores(self, runs: Runs, floor: float | np.ndarray = -np.inf) -> np.ndarray:
        """[R, T], the excess of the chosen statistic; or -inf where no choice exceeds `floor`.

        That spares asking a policy at the many steps where it could not alarm.
        """
        highest = self._highest(runs)
        run, step = np.nonzero(highest > floor)
        scores = np.full(highest.shape, -np.inf, np.float32)
        if len(run):
            scores[run, step] = runs.excess[run, step, self.choose(runs, run, step)]
        return scores

    def calibrate(self, pieces: Runs, arl0: float) -> float:
        """The threshold that gives `arl0` on the pieces of an in-control stream."""
        # No rule alarms more than the one that always takes the highest, so the search starts from there.
        highest, lowest = self._highest(pieces), pieces.excess[np.isfinite(pieces.excess)].min()
        scores, asked = np.full_like(highest, -np.inf), np.zeros(highest.shape, bool)
        floor, step = find_limit(highest, arl0), _STEP
        while True:
            floor, step = floor - step, 1.3 * step
            scores = np.maximum(scores, self.scores(pieces, np.where(asked, np.inf, floor)))
            asked = highest > floor
            threshold = find_limit(scores, arl0, floor)
            if threshold > floor or floor < lowest:
                return threshold

    def _highest(self, runs: Runs) -> np.ndarray:
        return reduce(np.maximum, [runs.excess[..., choice] for choice in self.choices])


@dataclass(frozen=True)
class Highest(Rule):
    """Tests whichever statistic is furthest past its limit. With one choice, that is a fixed chart."""

    choices: tuple[int, ...]

    def choose(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.array(self.choices)[runs.excess[run, step][:, self.choices].argmax(axis=1)]
