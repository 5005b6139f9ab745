"""In-control processes of the kinds that people bring, each a function of a row count and a generator."""

import numpy as np
from scipy.signal import lfilter


def _mixing(width):
    """Neighbouring variables correlate by 0.8."""
    return np.linalg.cholesky(0.8 ** np.abs(np.subtract.outer(np.arange(width), np.arange(width)))).T


def _filtered(noise, forward, backward):
    return lfilter(forward, backward, noise, axis=0)[500:]


def _mixed(rows, random):
    columns = random.standard_normal((rows, 6))
    columns[:, 0], columns[:, 1], columns[:, 2] = 7.5, random.poisson(3, rows), random.random(rows) < 0.3
    columns[:, 3] = columns[:, 3].round(1)
    columns[random.random(columns.shape) < 0.01] = np.nan
    return columns


PROCESSES = {
    "normal, 10 variables": lambda rows, random: random.standard_normal((rows, 10)),
    "one variable": lambda rows, random: random.standard_normal((rows, 1)),
    "correlated, 6": lambda rows, random: random.standard_normal((rows, 6)) @ _mixing(6) * 50 + 1000,
    "skewed (lognormal), 5": lambda rows, random: np.exp(0.7 * random.standard_normal((rows, 5))),
    "heavy tails (t3), 5": lambda rows, random: random.standard_t(3, (rows, 5)),
    "constant, counts, gaps, 6": _mixed,
    "AR(1) of 0.8, 5": lambda rows, random: _filtered(
        random.standard_normal((rows + 500, 5)), [1], [1, -0.8]
    ),
    "ARMA(1, 1), 5": lambda rows, random: _filtered(
        random.standard_normal((rows + 500, 5)) @ _mixing(5), [1, -0.5], [1, -0.9]
    ),
    "normal, 200": lambda rows, random: random.standard_normal((rows, 200)),
}
