"""MEWMA and Hotelling's T2, on rows that the reference's mean and covariance have whitened."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rlkit_data.system.compiling import compiled


@dataclass(frozen=True)
class Whitening:
    """The map x -> (x - mean) @ matrix, after which in-control rows have mean 0 and covariance I."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def estimate(cls, reference: np.ndarray) -> Self:
        """From rows [N, d]. Correlations shrink by (d / N)^2, so d may exceed N and variables may repeat.

        A variable that does not vary counts as having standard deviation 1.
        """
        count, width = reference.shape
        mean, varies = reference.mean(axis=0, dtype=float), np.ptp(reference, axis=0) > 0
        spread = np.where(varies, reference.std(axis=0, ddof=1, dtype=float), 1)
        standard = (reference - mean) / spread
        correlation = standard.T @ standard / (count - 1) * (1 - np.clip((width / count) ** 2, 1e-6, 0.5))
        np.fill_diagonal(correlation, 1)
        return cls(mean, np.linalg.inv(np.linalg.cholesky(correlation)).T / spread[:, None])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.matrix

    def contributions(self, white: np.ndarray) -> np.ndarray:
        """[d]: by how much the squared length of `white` [d] would fall if one variable were set right."""
        return (self.matrix @ white) ** 2 / (self.matrix**2).sum(axis=1)

    def fill(self, rows: np.ndarray) -> np.ndarray:
        """Rows [N, d] with each NaN replaced by its expectation given the rest of its row."""
        missing = np.isnan(rows)
        filled = np.where(missing, self.mean, rows)
        for row in np.flatnonzero(missing.any(axis=1)):
            part = self.matrix[missing[row]]
            filled[row, missing[row]] -= np.linalg.solve(part @ part.T, part @ self(filled[row]))
        return np.where(missing, filled, rows).astype(rows.dtype)


@compiled(nogil=True)
def classical_statistics(white: np.ndarray, averages: np.ndarray, smoothing: float) -> np.ndarray:
    """MEWMA's (2 - r) / r * |Z[t]|^2 with Z[t] = (1 - r) Z[t - 1] + r x[t], and T2 = |x[t]|^2.

    Args:
        white: [R, T, d], x.
        averages: [R, d], Z before the first row. It is left as Z after the last.
    Returns:
        [R, T, 2].
    """
    runs, steps, width = white.shape
    statistics = np.zeros((runs, steps, 2))
    for run in range(runs):
        for step in range(steps):
            mewma, t2 = 0.0, 0.0
            for variable in range(width):
                value = white[run, step, variable]
                averages[run, variable] += smoothing * (value - averages[run, variable])
                mewma, t2 = mewma + averages[run, variable] ** 2, t2 + value**2
            statistics[run, step, 0], statistics[run, step, 1] = (2 - smoothing) / smoothing * mewma, t2
    return statistics
