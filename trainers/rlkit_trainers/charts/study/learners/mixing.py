"""The mixture policy: the weights that give the shortest delay to a running chart, at the log's ARL0.

Were alarms to come with a chance that rises smoothly with the score, the log would tell the expected delay
and rate of false alarms exactly, and their gradients too. So this is a policy gradient without sampling.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from rlkit_data.errors import UnsuitableError
from rlkit_trainers.charts.policies import Mixture
from rlkit_trainers.charts.statistics.evidence import KINDS
from rlkit_trainers.charts.study.log import Log

SOFTNESS = 0.25  # of the chance of an alarm, in log odds
SETTLED = 20  # Rows after which a chart counts as running.
_UNFOUND = 30  # Rows that a fault is taken to last after its episode has ended.
_FEWEST_ALARMS = 30
_PRICE = 5  # Of the squared error in log ARL0, against the log of the delay.
_SHRINKAGE = 0.001, 0.05  # Towards the first guess: of the offsets, and of the logs of the slopes.
_EXCESS_SLOPE, _EXCESS_OFFSET = 2.0, -4.0  # The first guess for a statistic's distance to its limit.


def mix(log: Log) -> Mixture:
    """Learns from the faults that come to a running chart, and from all in-control rows."""
    if log.runs.evidence is None:
        raise UnsuitableError(
            f"{log.dataset.url} holds no evidence of faults. Make a new one with `chart log`."
        )
    steps = np.arange(log.actions.shape[1])
    faulty = (log.delays > 0) & (steps < log.lengths[:, None]) & (log.leads >= SETTLED)[:, None]
    calm = (log.delays <= 0) & (steps >= SETTLED)
    if not faulty.any() or not calm.any():
        raise UnsuitableError(f"{log.dataset.url} needs episodes with a fault and without. Use more of it.")
    # The best weights hardly depend on the ARL0, so one that is too high for the log to tell is lowered.
    arl0, choices = (
        min(log.settings["arl0"], calm.sum() / _FEWEST_ALARMS),
        tuple(range(len(log.design.names))),
    )
    inputs = np.concatenate([log.runs.excess, log.runs.evidence], axis=2, dtype=float).clip(-50, 50)
    delay, exposure = _Waiting(inputs, faulty), _Waiting(inputs, calm)

    count = inputs.shape[2]
    slopes = [_EXCESS_SLOPE] * len(choices) + [1] * len(KINDS)
    offsets = [_EXCESS_OFFSET] * len(choices) + [-np.log(2 * arl0)] * len(KINDS)
    guess, shrinkage = np.append(offsets, np.log(slopes)), np.repeat(_SHRINKAGE, count)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Each quantity is an array of its value and then its gradient."""
        rows, unfound = delay(weights)
        late = rows + _UNFOUND * unfound
        quiet_rows, quiet_runs = exposure(weights)
        alarms = np.append(exposure.runs + 1e-3 - quiet_runs[0], -quiet_runs[1:])
        error, away = np.log(quiet_rows[0] / alarms[0] / arl0), weights - guess
        towards = quiet_rows[1:] / quiet_rows[0] - alarms[1:] / alarms[0]
        value = np.log(late[0]) + _PRICE * error**2 + shrinkage @ away**2
        return value, late[1:] / late[0] + 2 * _PRICE * error * towards + 2 * shrinkage * away

    bounds = [(-30, 30)] * count + [(-2, 2)] * count
    best = minimize(loss, guess, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}).x
    return Mixture(choices, np.exp(best[count:]), best[:count])


class _Waiting:
    """How long a soft mixture waits for an alarm, within one stretch of each episode.

    Args:
        inputs: [E, T, F].
        counted: [E, T] bool, the stretches.
    """

    def __init__(self, inputs: np.ndarray, counted: np.ndarray) -> None:
        self._inputs, self._counted = inputs[counted], counted[counted.any(axis=1)]
        self._last = self._counted & ~np.pad(self._counted[:, 1:], ((0, 0), (0, 1)))
        self.runs = len(self._counted)

    def __call__(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected rows up to the alarms, and stretches without one: each a value and its gradient.

        With S[t] the chance that no alarm has come by step t, and h[s] that of one at step s,
        dS[t] / dscore[s] = -h[s] * S[t] / SOFTNESS for s <= t.
        """
        offsets, log_slopes = np.split(weights, 2)
        scaled = self._inputs * np.exp(log_slopes)
        scores = logsumexp(scaled + offsets, axis=1)
        shares, hazards = np.exp(scaled + offsets - scores[:, None]), np.zeros(self._counted.shape)
        hazards[self._counted] = expit(scores / SOFTNESS)
        survival = np.cumprod(1 - hazards, axis=1)

        def total(where: np.ndarray, first: int) -> np.ndarray:
            later = np.cumsum((survival * where)[:, ::-1], axis=1)[:, ::-1]
            pull = -(hazards * later)[self._counted] / SOFTNESS
            return np.concatenate([[first + later[:, 0].sum()], pull @ shares, pull @ (shares * scaled)])

        return total(self._counted & ~self._last, self.runs), total(self._last, 0)
