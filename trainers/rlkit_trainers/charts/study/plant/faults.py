"""A real process in simulation: its resampled forecast errors, and what faults would do to them."""

from collections.abc import Sequence

import numpy as np

from rlkit_trainers.charts.fitted.calibrating import Baseline
from rlkit_trainers.charts.fitted.dependence import shuffled_blocks
from rlkit_trainers.charts.statistics.detector import Detector

INJECTED = {"mean": 0.5, "spread": 0.15, "stuck sensor": 0.1, "drift": 0.1, "shape": 0.15}  # Shares of a log.
RECORDED, _RECORDED_SHARE = "recorded", 0.4
_SHIFTS = (0.5, 0.5, 0.7, 1, 1.5, 2, 3)  # standard deviations
_SHARED, _MOST_SHARING = 0.25, 5  # How often a shift is shared between variables, and by how many.
_FLAT = 2.2  # The kurtosis below which a variable has no single peak.


class Plant:
    """
    Args:
        faulty: [d] bool, the variables that may get a fault.
        recordings: the errors [T, d] of each of the user's own faults.
    """

    def __init__(
        self,
        baseline: Baseline,
        detector: Detector,
        block: int,
        faulty: np.ndarray,
        recordings: Sequence[np.ndarray],
    ) -> None:
        self._baseline, self._block, self._pool = baseline, block, detector.whitening.fill(baseline.others)
        self._mean, self._spread = self._pool.mean(axis=0), self._pool.std(axis=0)
        varying = np.ptp(baseline.reference, axis=0) > 0
        self._variables = np.flatnonzero(faulty & varying if (faulty & varying).any() else varying)
        self._recordings = [detector.whitening.fill(errors) for errors in recordings]

    @property
    def shares(self) -> dict[str, float]:
        """Of each kind of fault."""
        if not self._recordings:
            return INJECTED
        return {kind: (1 - _RECORDED_SHARE) * s for kind, s in INJECTED.items()} | {RECORDED: _RECORDED_SHARE}

    def normal(self, steps: int, random: np.random.Generator) -> np.ndarray:
        """[steps, d] float32, in control."""
        return self._pool[shuffled_blocks(len(self._pool), self._block, steps, random)]

    def spoil(self, errors: np.ndarray, kind: str, random: np.random.Generator) -> float:
        """Give in-control `errors` [T, d] a fault from their first row on, in place. Returns its size."""
        j, sign = random.choice(self._variables), random.choice([-1, 1])
        noise, moved = errors[:, j] - self._mean[j], np.zeros(errors.shape)
        match kind:
            case "mean":
                size = random.choice(_SHIFTS)
                count = random.integers(2, _MOST_SHARING + 1) if size > 1 and random.random() < _SHARED else 1
                chosen = random.permutation(self._variables)[:count]
                moved[:, chosen] = size * random.choice([-1, 1], len(chosen)) / len(chosen) ** 0.5
            case "drift":
                size = 1 / random.uniform(10, 40)  # standard deviations for each row
                moved[:, j] = sign * size * np.arange(1, len(errors) + 1)
            case "spread":
                size = random.uniform(1.5, 2.5)
                noise *= size
            case "stuck sensor":
                size, moved[:, j] = random.uniform(0, 0.15), random.standard_normal() / 2
                noise *= size
            case "shape":  # It starts to swing between two values; or, if it did that, it stops.
                size, fresh = 1, random.standard_normal(len(errors))
                flat = np.mean((self._pool[:, j] - self._mean[j]) ** 4) < _FLAT * self._spread[j] ** 4
                noise = self._spread[j] * (
                    fresh if flat else 0.2 * fresh + random.choice([-0.98, 0.98], len(fresh))
                )
            case _:
                recording = self._recordings[random.integers(len(self._recordings))]
                errors[: len(recording)] = recording[: len(errors)]
                return 1
        errors[:, j] = self._mean[j] + noise
        errors += self._response(moved)
        return float(size)

    def _response(self, moved: np.ndarray) -> np.ndarray:
        """What is left of a move [T, d] of the measurements, after the level and the forecast follow it."""
        forecast, drift = self._baseline.forecast, self._baseline.drift
        if drift:
            moved = moved * drift.scatter
            moved -= drift.levels(moved, drift.settled())
        return forecast.errors(moved, np.zeros(forecast.weights.shape))


def replay(baseline: Baseline, rows: np.ndarray, onset: int) -> np.ndarray:
    """The errors of a recorded fault, which starts at `onset` of the encoded `rows`."""
    standard, drift = baseline.forecast.standardise(rows), baseline.drift
    errors = baseline.forecast.errors(standard - drift.levels(standard, drift.start()) if drift else standard)
    return errors[onset:][~np.isnan(errors[onset:]).all(axis=1)]
