"""Playing episodes: the one loop behind `evaluate` and `collect`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from rlkit_schemas.fields import flatten, nest
from rlkit_trainers.envs import env_schema, make_env
from rlkit_trainers.errors import UnsuitableError

if TYPE_CHECKING:
    from rlkit_trainers.inference import Policy

SCRIPTED = ("teacher", "random")
STEP_LIMIT = 10_000  # Cuts off environments that set no limit, where a greedy policy may loop for ever.
_EXTRAS = {"action_masks": "action_mask", "game_states": "game_state"}  # A field, and its key in `info`.


@dataclass
class Play:
    """An episode that is being played.

    Attributes:
        state: the current one; at the end, the final state.
        steps: the fields of each step so far, if they are being recorded.
        frames: pictures, if they are being rendered.
    """

    env: gymnasium.Env
    seed: int
    state: Any
    info: dict[str, Any]
    previous_state: Any = None
    length: int = 0
    total_reward: float = 0.0
    done: bool = False
    steps: list[dict[str, Any]] = field(default_factory=list)
    frames: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.previous_state = self.state

    def teacher_action(self) -> Any:
        """The advice of the environment's teacher, or None if it has none."""
        teacher = getattr(self.env.unwrapped, "teacher_action", None)
        return None if teacher is None else teacher()

    def step(self, action: Any, record: bool) -> None:
        self.previous_state = deepcopy(self.state)  # An environment may reuse its arrays.
        if record:
            extras = {name: self.info[key] for name, key in _EXTRAS.items() if key in self.info}
            if (advice := self.teacher_action()) is not None:
                extras["teacher_actions"] = advice
            self.steps.append({"states": self.previous_state, "actions": action, **extras})
        self.state, reward, terminated, truncated, self.info = self.env.step(action)
        self.length += 1
        self.total_reward += float(reward)
        truncated = truncated or (
            self.length >= STEP_LIMIT and not (self.env.spec and self.env.spec.max_episode_steps)
        )
        self.done = terminated or truncated
        if record:
            self.steps[-1] |= {"rewards": float(reward), "terminations": terminated, "truncations": truncated}

    def fields(self) -> dict[str, Any]:
        """The recorded steps as an episode's fields."""
        columns = {name: [step[name] for step in self.steps] for name in self.steps[0]}
        fields: dict[str, Any] = {
            name: values if name == "game_states" else stack(values) for name, values in columns.items()
        }
        return fields | (
            {"action_masks": fields["action_masks"].astype(bool)} if "action_masks" in fields else {}
        )


Player = Callable[[Sequence[Play]], Sequence[Any]]
"""Chooses an action in each of several episodes at once."""


def make_player(
    who: "str | os.PathLike[str] | Policy", env: str, device: str = "cpu", lookahead: int = 0
) -> Player:
    """The environment's "teacher", a "random" player, a run's policy or a loaded one."""
    if who == "random":
        return lambda plays: [_random_action(play) for play in plays]
    with make_env(env) as example:
        if who == "teacher":
            if not hasattr(example.unwrapped, "teacher_action"):
                raise UnsuitableError(f"{env} has no teacher. Play it with `random` or a run's policy.")
            return lambda plays: [play.teacher_action() for play in plays]
        from rlkit_trainers import load_policy  # Scripted players need no torch.

        policy = (
            load_policy(who, device=device, lookahead=lookahead)
            if isinstance(who, str | os.PathLike)
            else who
        )
        policy.check_suits(env, env_schema(example).action_space, stack([example.reset(seed=0)[0]]))

    def choose(plays: Sequence[Play]) -> Sequence[Any]:
        masks = (
            stack([play.info["action_mask"] for play in plays]) if "action_mask" in plays[0].info else None
        )
        states, previous = (
            stack([play.state for play in plays]),
            stack([play.previous_state for play in plays]),
        )
        return list(policy.act(states, masks, previous))

    return choose


def play_episodes(
    env: str, player: Player, seeds: Sequence[int], record: bool = False, render: bool = False
) -> list[Play]:
    """One episode for each seed. They advance together, so that a network sees them as one batch."""
    with ExitStack() as closing:
        plays = []
        for seed in seeds:
            instance = closing.enter_context(make_env(env, "rgb_array" if render else None))
            instance.action_space.seed(seed + 1)  # Not the stream that `reset` starts.
            plays.append(Play(instance, seed, *instance.reset(seed=seed)))
        while active := [play for play in plays if not play.done]:
            for play, action in zip(active, player(active), strict=True):
                if render and play.length == 0:
                    play.frames.append(play.env.render())
                play.step(action, record)
                if render:
                    play.frames.append(play.env.render())
    return plays


def stack(values: Sequence[Any]) -> Any:
    """Arrays, or dicts of them, joined along a new first axis."""
    if not isinstance(values[0], Mapping):
        return np.array(values)
    rows = [flatten(value) for value in values]
    return nest({path: np.array([row[path] for row in rows]) for path in rows[0]})


def _random_action(play: Play) -> Any:
    mask = play.info.get("action_mask")
    return play.env.action_space.sample(None if mask is None else np.asarray(mask, np.int8))
