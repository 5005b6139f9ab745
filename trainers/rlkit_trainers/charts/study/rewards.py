"""What each window would earn at each step. Rewards know when the fault began; policies do not."""

import numpy as np

from rlkit_trainers.charts.settings import REWARDS
from rlkit_trainers.config import check_choice

FALSE_ALARM = 20  # What `run-length` charges for one, in rows of delay.
MORL_WEIGHTS = {"sensitivity": 1.0, "stability": 1.0, "shape": 0.3}


def alg1(excess: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """[N, W]: in control, +1, -1 and -2 from the window furthest below its limit to the nearest.

    Under a fault, the reverse. Other numbers of windows are spread over that scale. One not ready gets -2.

    Args:
        excess: [N, W].
        delays: [N], rows since the fault began, the first being 1; 0 or less before that.
    """
    ready = excess > -np.inf
    rank = np.where(ready, excess, np.inf).argsort(axis=1).argsort(axis=1)
    last = ready.sum(axis=1, keepdims=True) - 1
    place = rank / np.maximum(last, 1)
    earned = np.interp(np.where(delays[:, None] > 0, 1 - place, place), [0, 0.5, 1], [1, -1, -2])
    return np.where(ready, np.where(last > 0, earned, 0), -2)


def run_length(excess: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """[N, W]: -1 for a faulty row that passes without an alarm, and -FALSE_ALARM for an alarm in control."""
    return np.where(delays[:, None] > 0, -1.0 * (excess <= 0), -FALSE_ALARM * (excess > 0))


def morl_parts(excess: np.ndarray, delays: np.ndarray, alarmed: np.ndarray) -> dict[str, np.ndarray]:
    """The three raw parts [N, W] of `morl`. `alarmed` [N] says whether the episode has alarmed before."""
    faulty = delays[:, None] > 0
    return {
        "sensitivity": np.where(faulty & (excess >= 0) & ~alarmed[:, None], 1 - 0.01 * delays[:, None], 0),
        "stability": np.where(faulty, 0, -np.maximum(0, 1 + excess)),
        "shape": alg1(excess, delays),
    }


class Rewards:
    """One of the rewards. `morl` standardises each part by its moments over all the choices so far.

    Attributes:
        parts: for `morl`, the latest raw and standardised parts [N] of the chosen windows.
    """

    def __init__(self, name: str) -> None:
        check_choice("reward", name, REWARDS)
        self.name = name
        self.parts: dict[str, np.ndarray] = {}
        self._sums = {part: np.zeros(3) for part in MORL_WEIGHTS}  # Of 1, x and x^2.

    def __call__(
        self, excess: np.ndarray, delays: np.ndarray, actions: np.ndarray, alarmed: np.ndarray
    ) -> np.ndarray:
        """[N, W] float32, for every window, at steps where `actions` [N] were chosen."""
        if self.name != "morl":
            return (alg1 if self.name == "alg1" else run_length)(excess, delays).astype(np.float32)
        total, chosen = np.zeros(excess.shape, np.float32), (np.arange(len(actions)), actions)
        for part, raw in morl_parts(excess, delays, alarmed).items():
            self._sums[part] += len(actions), raw[chosen].sum(), np.square(raw[chosen]).sum()
            count, first, second = self._sums[part]
            standard = (raw - first / count) / np.sqrt((1 + second - first**2 / count) / count)
            self.parts |= {part: raw[chosen], f"{part}_z": standard[chosen]}
            total += MORL_WEIGHTS[part] * standard
        return total
