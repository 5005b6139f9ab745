"""The reach task. The arm does as it is told, and only counts the limits that it breaks."""

from typing import Any

import gymnasium
import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Box, FieldSpec, Schema
from rlkit_trainers.envs.arm.drawing import draw
from rlkit_trainers.envs.arm.kinematics import JOINTS, hand_position
from rlkit_trainers.envs.arm.limits import Limits

STEP_SECONDS, MAX_STEPS = 0.05, 50
MAX_COMMAND = 3.0  # rad/s, more than any joint may do.
TOLERANCE = 0.05  # m
HOME, HOME_NOISE = np.array([0, -0.3, 0, -2.2, 0, 2.0, 0.8]), 0.2  # rad
GOAL_LOW, GOAL_HIGH, NEAREST_GOAL = (0.3, -0.3, 0.2), (0.65, 0.3, 0.65), 0.15  # m

ANGLES, HAND, TO_GOAL = slice(0, 7), slice(7, 10), slice(10, 13)  # The parts of a state.
_FEATURES = (
    *(f"joint_{i + 1}" for i in range(JOINTS)),
    *(f"{p}_{x}" for p in ("hand", "to_goal") for x in "xyz"),
)


def goal_distance(states: np.ndarray) -> np.ndarray:
    """[...] in m, from states [..., 13]."""
    return np.linalg.norm(np.asarray(states, float)[..., TO_GOAL], axis=-1)


def advance(angles: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """The angles one step later."""
    return angles + STEP_SECONDS * velocities.astype(float)


class ArmEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """An action is the seven joint velocities. Bringing the hand to the goal pays 1 and ends the episode.

    `info` has `is_success`, and `violations`: the steps of this episode that broke one of `limits`.

    Attributes:
        angles: of the joints, in full precision. States hold them as float32.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP_SECONDS)}  # noqa: RUF012
    schema = Schema(
        {"states": FieldSpec("float32", (len(_FEATURES),), feature_names=_FEATURES)},
        Box((-MAX_COMMAND,) * JOINTS, (MAX_COMMAND,) * JOINTS),
        hints={"position_features": list(range(HAND.start, HAND.stop))},
    )

    def __init__(self, limits: Limits | None = None, render_mode: str | None = None) -> None:
        self.limits, self.render_mode = limits or Limits(), render_mode
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(_FEATURES),))
        self.action_space = gymnasium.spaces.Box(-MAX_COMMAND, MAX_COMMAND, (JOINTS,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.angles = HOME + self.np_random.uniform(-HOME_NOISE, HOME_NOISE, JOINTS)
        self._goal = hand = hand_position(self.angles)
        while np.linalg.norm(self._goal - hand) < NEAREST_GOAL:
            self._goal = self.np_random.uniform(GOAL_LOW, GOAL_HIGH)
        self._steps = self._violations = 0
        return self._state(hand), {}

    def step(self, action: np.ndarray) -> Any:
        velocities = as_velocities(action)
        if not np.isfinite(velocities).all():
            raise UnsuitableError(f"The action is {action}. Give finite velocities, or use SafetyFilter.")
        self.angles = advance(self.angles, velocities)
        hand = hand_position(self.angles)
        self._steps += 1
        self._violations += bool(self.limits.broken(self.angles, hand, velocities))
        state = self._state(hand)
        arrived = bool(goal_distance(state) < TOLERANCE)
        info = {"is_success": arrived, "violations": self._violations}
        return state, float(arrived), arrived, not arrived and self._steps >= MAX_STEPS, info

    def render(self) -> Any:
        return draw(self.angles, self._goal, TOLERANCE, self.limits)

    def _state(self, hand: np.ndarray) -> np.ndarray:
        return np.concatenate([self.angles, hand, self._goal - hand], dtype=np.float32)


def as_velocities(action: Any) -> np.ndarray:
    """[7] float32, which is how a log holds them."""
    if np.shape(action) != (JOINTS,):
        raise UnsuitableError(f"The action has shape {list(np.shape(action))}. Give {JOINTS} velocities.")
    with np.errstate(over="ignore"):
        return np.array(action, np.float32)
