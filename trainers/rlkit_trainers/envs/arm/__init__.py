"""A seven-joint arm that reaches for a point, with a safety filter and reward shaping as wrappers."""

import gymnasium

from rlkit_trainers.envs.arm.env import ArmEnv
from rlkit_trainers.envs.arm.limits import Limits
from rlkit_trainers.envs.arm.safety import SafetyFilter
from rlkit_trainers.envs.arm.shaping import ShapedReward, Shaping, shape_rewards

__all__ = ["ArmEnv", "Limits", "SafetyFilter", "ShapedReward", "Shaping", "shape_rewards"]


def safe_arm(render_mode: str | None = None) -> gymnasium.Env:
    return SafetyFilter(ArmEnv(render_mode=render_mode))


def shaped_arm(render_mode: str | None = None) -> gymnasium.Env:
    return ShapedReward(safe_arm(render_mode))
