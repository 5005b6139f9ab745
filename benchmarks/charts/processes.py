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


def _slow(rows, random, memory):
    """Noise of variance 1 whose correlation from row to row is `memory`."""
    noise = random.standard_normal(rows)
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise, zi=[random.standard_normal()])[0]


def pump(rows, random, warming=1.0):
    """A rig of seven sensors with slow noise and coarse readings, of which four move as it warms up."""
    warmth = warming * -np.expm1(-np.arange(rows) / random.uniform(3000, 9000))
    sensors = (  # In units of the white noise: the drift once warm, the slow noise and its memory, a step.
        (10, 0.6, 0.97, 0.01),
        (-8, 0.7, 0.985, 0.01),
        (0, 0.1, 0.8, 0.01),
        (0, 0.3, 0.9, 1.4),
        (-30, 2, 0.92, 0.01),
        (600, 3, 0.995, 0.2),
        (0, 0.05, 0.5, 0.001),
    )
    columns = [
        step
        * np.round(
            (drift * warmth + slow * _slow(rows, random, memory) + random.standard_normal(rows)) / step
        )
        for drift, slow, memory, step in sensors
    ]
    return np.column_stack(columns)


def loop(rows, random):
    """A water loop: a temperature that roams, a flow in whole litres that flickers, and four more sensors."""
    noise = random.standard_normal((6, rows))
    flow = np.round(32.2 + 0.35 * noise[1] + 0.1 * _slow(rows, random, 0.99))
    columns = [
        74 + 1.2 * _slow(rows, random, 0.998) + 0.1 * noise[0],
        flow - 0.001 * np.sign(np.diff(flow, prepend=flow[0])),
        26 - np.arange(rows) / 5000 + 0.03 * _slow(rows, random, 0.99) + 0.004 * noise[2],
        0.33 * np.round(0.8 * noise[3]),
        0.6 * _slow(rows, random, 0.95) + noise[4],
        230 + 11 * noise[5],
    ]
    return np.column_stack(columns)


def _plus(signal, width=5, count=2):
    """Normal variables, with `signal(times, random)` added to each of the first `count`."""

    def make(rows, random):
        values = random.standard_normal((rows, width))
        for column in range(count):
            values[:, column] += signal(np.arange(rows), random)
        return values

    return make


def _wave(period, height):
    return lambda times, random: height * np.sin(2 * np.pi * (times / period + random.random()))


def _rounded(make, step):
    return lambda rows, random: step * np.round(make(rows, random) / step)


def _steps(times, random):
    return np.cumsum(random.standard_normal(len(times)) * (random.random(len(times)) < 1 / 800))


STABLE = {
    **{name: make for name, make in PROCESSES.items() if name != "normal, 200"},
    "settled pump, 7": lambda rows, random: pump(rows, random, warming=0),
    "AR(1) of 0.98, 4": lambda rows, random: np.column_stack([_slow(rows, random, 0.98) for _ in range(4)]),
    "coarse readings, 5": _rounded(_plus(None, count=0), 1.5),
    "coarse and autocorrelated, 5": _rounded(PROCESSES["AR(1) of 0.8, 5"], 2),
}
UNSTABLE = {
    "warming pump, 7": pump,
    "faint trend, 5": _plus(lambda times, _: times / 40_000, count=5),
    "trend, 5": _plus(lambda times, _: times / 2000),
    "quickening trend, 5": _plus(lambda times, _: (times / 3000) ** 2),
    "trend in coarse readings, 5": _rounded(_plus(lambda times, _: times / 3000), 2),
    "random walk, 5": _plus(lambda times, random: 0.03 * random.standard_normal(len(times)).cumsum()),
    "steps, 5": _plus(_steps),
    "cycle of 24 rows, 5": _plus(_wave(24, 2)),
    "cycle of 288 rows, 5": _plus(_wave(288, 2)),
    "cycle of 1,440 rows, 5": _plus(_wave(1440, 3)),
    "cycle of 20,000 rows, 5": _plus(_wave(20_000, 3)),
    "growing spread, 5": lambda rows, random: (
        random.standard_normal((rows, 5)) * (1 + np.arange(rows)[:, None] / 40_000)
    ),
    "water loop, 6": loop,
}
