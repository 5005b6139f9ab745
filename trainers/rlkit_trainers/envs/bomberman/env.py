"""Bomberman as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from rlkit_schemas import Schema
from rlkit_schemas.named import bomberman
from rlkit_trainers.envs.bomberman import rules
from rlkit_trainers.envs.bomberman.drawing import draw
from rlkit_trainers.envs.bomberman.encoding import AGENT, CHANNELS, encode, snapshot
from rlkit_trainers.envs.bomberman.opponents import OPPONENTS, opponent_action
from rlkit_trainers.envs.bomberman.teacher import teacher_action


class BombermanEnv(gymnasium.Env[np.ndarray, Any]):
    """One seat in a round of two against two. The teammate is the teacher.

    Rewards are those of the event table. `info` holds the `game_state` behind the observation, and the
    game's `score`.

    Args:
        opponents: one of `OPPONENTS`. By default each round draws its own.
        render_mode: None or "rgb_array".
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, opponents: str | None = None, render_mode: str | None = None) -> None:
        if opponents is not None and opponents not in OPPONENTS:
            raise ValueError(f"There is no opponent {opponents!r}. Choose from {', '.join(OPPONENTS)}.")
        self.opponents, self.render_mode = opponents, render_mode
        self.observation_space = gymnasium.spaces.Box(0, 1, (CHANNELS, rules.SIZE, rules.SIZE), np.float32)
        self.action_space = gymnasium.spaces.Discrete(rules.BOMB + 1)

    @property
    def schema(self) -> Schema:
        """The schema of a dataset of this environment's episodes."""
        return bomberman(CHANNELS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.game = rules.new_game(self.np_random)
        drawn = int(self.np_random.integers(len(OPPONENTS)))
        self._kind = drawn if self.opponents is None else OPPONENTS.index(self.opponents)
        self._names = [f"{team}_{i}" for team in ("teacher_agent", OPPONENTS[self._kind]) for i in range(2)]
        self._steps = 0
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action <= rules.BOMB:
            raise ValueError(f"Action {action} does not exist. Bomberman's actions are 0 to {rules.BOMB}.")
        reward = float(self._advance(action)[0] @ rules.EVENT_REWARDS)
        alive = bool(self.game.alive[0])
        terminated = not alive or rules.is_decided(self.game)
        truncated = not terminated and self._steps >= rules.MAX_STEPS
        if alive and (terminated or truncated):
            reward += rules.SURVIVAL_REWARD
        state, info = self._observe()
        if not alive:
            info["score"] = self._final_score()
        return state, reward, terminated, truncated, info

    def teacher_action(self) -> int:
        """What the teacher would do now."""
        return teacher_action(self.game, 0)

    def render(self) -> Any:
        return draw(self._state) if self.render_mode == "rgb_array" else None

    def _advance(self, action: int) -> np.ndarray:
        game, actions = self.game, np.full(rules.SEATS, rules.WAIT)
        noise = self.np_random.random((rules.SEATS, rules.SEATS))  # Row 0 orders the moves.
        actions[0] = action
        if game.alive[1]:
            actions[1] = teacher_action(game, 1)
        for seat in (2, 3):
            if game.alive[seat]:
                actions[seat] = opponent_action(game, seat, self._kind, noise[seat])
        self._steps += 1
        return rules.advance(game, actions, noise[0].argsort())

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        game_state = snapshot(self.game, self._names, self._steps + 1)
        self._state = encode(game_state)
        if not self.game.alive[0]:
            self._state[AGENT] = 0
        return self._state, {"game_state": game_state, "score": int(self.game.scores[0])}

    def _final_score(self) -> int:
        """Play on while the dead agent's last bomb can still score."""
        while self.game.countdowns[0] >= rules.FIRE and self._steps < rules.MAX_STEPS:
            self._advance(rules.WAIT)
        return int(self.game.scores[0])
