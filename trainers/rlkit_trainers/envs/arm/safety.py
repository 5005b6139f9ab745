"""The safety filter: between any policy and the arm, it lets no step break a limit."""

from typing import Any

import gymnasium
import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_trainers.envs.arm.env import STEP_SECONDS, ArmEnv, advance, as_velocities
from rlkit_trainers.envs.arm.kinematics import hand_position, jacobian
from rlkit_trainers.envs.arm.limits import Limits

MARGIN = 1e-5  # Kept from each limit, in its own unit, so that rounding to float32 cannot cross it.
WALL_MARGIN = 2e-3  # m. The Jacobian is right only to first order, so corrections aim this far inside.
DAMPING = 1e-4  # m^2. Keeps a correction small near a singular pose.
CORRECTIONS, HALVINGS = 3, 8


def safe_velocities(angles: np.ndarray, proposed: np.ndarray, limits: Limits) -> np.ndarray:
    """Velocities near `proposed` whose step from `angles`, a pose within the limits, ends within them too.

    A safe proposal is left as it is. Otherwise the joints are clipped, the hand is made to slide along the
    walls of the box, and if that fails, the step is halved. Every result is checked by the arm's own
    arithmetic, and the last resort is to stand still, so safety rests on none of those corrections.
    """

    def is_safe(velocities: np.ndarray) -> bool:
        after = advance(angles, velocities)
        return not limits.broken(after, hand_position(after), velocities)

    if not np.isfinite(proposed).all():
        return np.zeros_like(proposed)
    if is_safe(proposed):
        return proposed
    low = np.maximum(np.negative(limits.speed), (limits.joint_low - angles) / STEP_SECONDS) + MARGIN
    high = np.minimum(limits.speed, (limits.joint_high - angles) / STEP_SECONDS) - MARGIN
    low, high = low.clip(max=0), high.clip(min=0)
    velocities = proposed.clip(low, high).astype(np.float32)
    for attempt in range(CORRECTIONS + HALVINGS):
        if is_safe(velocities):
            return velocities
        changed = _slide(angles, velocities, limits) if attempt < CORRECTIONS else velocities / 2
        velocities = changed.clip(low, high).astype(np.float32)
    return np.zeros_like(proposed)


def _slide(angles: np.ndarray, velocities: np.ndarray, limits: Limits) -> np.ndarray:
    """The least change that takes back what the hand overshoots, by damped least squares."""
    after = advance(angles, velocities)
    hand, rates = hand_position(after), jacobian(after)
    overshoot = hand - hand.clip(
        np.add(limits.box_low, WALL_MARGIN), np.subtract(limits.box_high, WALL_MARGIN)
    )
    return (
        velocities
        - rates.T @ np.linalg.solve(rates @ rates.T + DAMPING * np.eye(3), overshoot) / STEP_SECONDS
    )


class SafetyFilter(gymnasium.Wrapper):
    """Executes the nearest safe action it finds, and tells which in `info["executed_action"]`.

    A recorder stores that as `actions`, and the policy's own as `proposed_actions`.

    Args:
        limits: by default, those that the arm counts violations of.
    """

    def __init__(self, env: gymnasium.Env, limits: Limits | None = None) -> None:
        if not isinstance(env.unwrapped, ArmEnv) or env.action_space != env.unwrapped.action_space:
            raise UnsuitableError(
                f"SafetyFilter got {env}. Wrap an ArmEnv, before any change to its actions."
            )
        super().__init__(env)
        self._arm: ArmEnv = env.unwrapped
        self.limits = limits or self._arm.limits

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result, angles = self.env.reset(seed=seed, options=options), self._arm.angles
        if broken := self.limits.broken(angles, hand_position(angles), np.zeros_like(angles)):
            raise UnsuitableError(f"The arm starts outside the {broken[0]}. Choose wider limits.")
        return result

    def step(self, action: Any) -> Any:
        executed = safe_velocities(self._arm.angles, as_velocities(action), self.limits)
        *outcome, info = self.env.step(executed)
        return *outcome, info | {"executed_action": executed}
