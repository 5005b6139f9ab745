"""Reward shaping for reaching a goal: one formula, for an environment as it runs and for a log afterwards."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from rlkit_data import Episode, set_fields
from rlkit_data.errors import FormatError, SettingError, UnsuitableError
from rlkit_data.recording.steps import as_state, stack
from rlkit_data.store.storage import Location
from rlkit_trainers.envs.arm.env import ArmEnv, goal_distance


@dataclass(frozen=True)
class Shaping:
    """shaped = raw + progress * (distance before - distance after) - energy * |action|^2 + bonus * success

    Each step's reward follows from that step alone, so nothing can carry over between episodes. A success is
    a termination.

    Attributes:
        distance: from a batch of states to their distances [T] from the goal. Replace it for another robot.
    """

    progress: float = 10.0
    energy: float = 0.002
    bonus: float = 1.0
    distance: Callable[[Any], np.ndarray] = goal_distance

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.progress, self.energy, self.bonus))):
            raise SettingError(f"The shaping is {self}. Give finite weights.")

    def __str__(self) -> str:
        return f"progress {self.progress:g}, energy {self.energy:g}, bonus {self.bonus:g}"

    def rewards(self, raw: Any, distances: np.ndarray, actions: np.ndarray, successes: Any) -> np.ndarray:
        """[T] float64, from the distances of T + 1 states and the T executed actions between them."""
        effort = np.square(actions, dtype=float).reshape(len(actions), -1).sum(axis=1)
        return raw - self.progress * np.diff(distances) - self.energy * effort + self.bonus * successes

    def check_suits(self, shape: tuple[int, ...] | None) -> None:
        """Raise `UnsuitableError` if states of this shape would be misread as the arm's."""
        if self.distance is goal_distance and shape != ArmEnv.schema.fields["states"].shape:
            raise UnsuitableError("the states are not the arm's. Give a Shaping with your own `distance`.")


class ShapedReward(gymnasium.Wrapper):
    """Returns the shaped reward. The raw one is in `info["raw_reward"]`, which a recorder keeps."""

    def __init__(self, env: gymnasium.Env, shaping: Shaping | None = None) -> None:
        super().__init__(env)
        self.shaping = shaping or Shaping()
        self.shaping.check_suits(env.observation_space.shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        state, info = self.env.reset(seed=seed, options=options)
        self._state, self._has_ended = as_state(state), False
        return state, info

    def step(self, action: Any) -> Any:
        state, reward, terminated, truncated, info = self.env.step(action)
        before, self._state = self._state, as_state(state)
        if self._has_ended:  # An autoreset below us: this step only starts the next episode.
            self._has_ended = False
            return state, reward, terminated, truncated, info
        self._has_ended = terminated or truncated
        raw, executed = info.get("raw_reward", reward), np.array([info.get("executed_action", action)])
        distances = self.shaping.distance(stack([before, self._state]))
        shaped = self.shaping.rewards(raw, distances, executed, terminated)[0]
        return state, float(shaped), terminated, truncated, info | {"raw_reward": raw}


def shape_rewards(dataset: Location, shaping: Shaping | None = None) -> int:
    """Commit a revision whose `rewards` are shaped, with the raw ones in `raw_rewards`. Returns its number.

    It always starts from the raw rewards, so shaping again replaces the last shaping.
    """
    chosen = shaping or Shaping()

    def relabel(episode: Episode) -> dict[str, np.ndarray]:
        states, final = episode["states"], episode.final_state
        if final is None:
            raise FormatError("it has no final state, so its last step's progress is unknown. Log that too.")
        try:
            chosen.check_suits(None if isinstance(states, Mapping) else states.shape[1:])
        except UnsuitableError as error:
            raise FormatError(str(error)) from None
        raw = episode.get("raw_rewards", episode["rewards"]).astype(float)
        distances = np.concatenate([chosen.distance(states), chosen.distance(stack([final]))])
        shaped = chosen.rewards(raw, distances, episode["actions"], episode["terminations"])
        return {"rewards": shaped, "raw_rewards": raw}

    return set_fields(dataset, relabel, message=f"shaped by {chosen}")
