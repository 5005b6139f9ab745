"""The chart as a Gymnasium environment. Importing this module registers "rlkit/Chart-v0"."""

from typing import Any

import gymnasium
import numpy as np

from rlkit_trainers.charts.inputs import observe
from rlkit_trainers.charts.rules import Runs
from rlkit_trainers.charts.saved import Location
from rlkit_trainers.charts.settings import INPUTS
from rlkit_trainers.charts.study.calibration import Calibration, load_calibration
from rlkit_trainers.charts.study.log import simulate, statistics_of
from rlkit_trainers.charts.study.rewards import Rewards
from rlkit_trainers.charts.study.simulation import Fault
from rlkit_trainers.config import check_choice, check_range


class ChartEnv(gymnasium.Env[np.ndarray, Any]):
    """Each step chooses the window to test. Episodes start once the shortest is ready, and outlast alarms.

    `info` has `action_mask`; and after a step `action_rewards` for every window, `alarm`, `faulty`, and under
    `morl` its raw and standardised parts.

    Args:
        limits: what `calibrate` wrote.
        reward: a name; or `Rewards`, for environments that share `morl`'s moments.
        rows, in_control_rows: of an episode. The rest carry a mean shift of random size and direction.
    """

    def __init__(
        self,
        limits: Location | Calibration,
        reward: str | Rewards = "alg1",
        inputs: str = "distances",
        rows: int = 300,
        in_control_rows: int = 100,
    ) -> None:
        self._calibration, self._inputs = load_calibration(limits), inputs
        self._rewards = Rewards(reward) if isinstance(reward, str) else reward
        self._windows = self._calibration.detector.design.windows
        self._rows, self._lead = rows, in_control_rows
        check_choice("inputs", inputs, (*INPUTS, "summaries"))
        check_range("rows", rows, self._windows[-1], 100_000)
        check_range("in_control_rows", in_control_rows, 0, rows)
        self._step, width = 0, self._calibration.process.variables
        self._runs = Runs.of(np.zeros((1, 1, len(self._windows))), np.zeros((1, 1, width)))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self._observe()[0].shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(self._windows))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        fault = Fault.draw_shift(self.np_random)
        faulty_rows = self._rows + 1 - self._lead  # One is the final state.
        rows = simulate(self._calibration.process, fault, self._lead, faulty_rows, self.np_random).rows
        statistics = statistics_of(self._calibration.detector, rows, self.np_random)
        self._runs = Runs.of(self._calibration.limits.excess(statistics), rows)
        self._step, self._alarmed = self._windows[0] - 1, False
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        excess, delay = self._runs.excess[:, self._step, : len(self._windows)], self._step + 1 - self._lead
        earned = self._rewards(excess, np.array([delay]), np.array([action]), np.array([self._alarmed]))[0]
        alarm = bool(excess[0, action] > 0)
        self._step, self._alarmed = self._step + 1, self._alarmed or alarm
        state, info = self._observe()
        info |= {"action_rewards": earned, "alarm": alarm, "faulty": delay > 0}
        info |= {part: float(values[0]) for part, values in self._rewards.parts.items()}
        return state, float(earned[action]), False, self._step == self._rows, info

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        state = observe(self._inputs, self._runs, self._windows, np.array([0]), np.array([self._step]))[0]
        return state, {"action_mask": self._step + 1 >= np.array(self._windows)}


gymnasium.register("rlkit/Chart-v0", f"{__name__}:ChartEnv")
