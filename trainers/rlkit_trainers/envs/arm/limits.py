"""What the arm must not do."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from rlkit_data.errors import SettingError
from rlkit_trainers.envs.arm.kinematics import JOINTS


@dataclass(frozen=True)
class Limits:
    """By default the Panda's angles (rad) and speeds (rad/s), and for its hand a box (m) over a table."""

    joint_low: Sequence[float] = (-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973)
    joint_high: Sequence[float] = (2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973)
    speed: Sequence[float] = (2.175, 2.175, 2.175, 2.175, 2.61, 2.61, 2.61)
    box_low: Sequence[float] = (0.15, -0.45, 0.1)
    box_high: Sequence[float] = (0.75, 0.45, 0.8)

    def __post_init__(self) -> None:
        for spec in fields(self):
            count, values = 3 if spec.name.startswith("box") else JOINTS, getattr(self, spec.name)
            if np.shape(values) != (count,) or np.isnan(values).any():
                raise SettingError(f"{spec.name} is {values}. Give {count} numbers.")
        spans = [np.subtract(self.joint_high, self.joint_low), np.subtract(self.box_high, self.box_low)]
        if np.concatenate([*spans, self.speed]).min() < 0:
            raise SettingError("A low limit lies above its high one, or a speed is below 0. Swap or fix it.")

    def broken(self, angles: np.ndarray, hand: np.ndarray, velocities: np.ndarray) -> list[str]:
        """The names of the limits that are broken by arriving at this pose with these velocities."""
        kept = {
            "joint limits": ((self.joint_low <= angles) & (angles <= self.joint_high)).all(),
            "velocity limits": (np.abs(velocities) <= self.speed).all(),
            "workspace box": ((self.box_low <= hand) & (hand <= self.box_high)).all(),
        }
        return [name for name, is_kept in kept.items() if not is_kept]
