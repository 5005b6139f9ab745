"""The episodes that a teacher learns from: seeded, counted and, if asked, recorded."""

from typing import Any

import gymnasium
import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_data.recording.recorder import Recorder
from rlkit_schemas import Schema
from rlkit_schemas.fields import flatten
from rlkit_trainers.envs import EnvSource, env_name, make_env
from rlkit_trainers.play.episodes import Play, episode_seed
from rlkit_trainers.play.history import History

TRAINING, VALIDATION, CONFIRMATION = 1, 2, 3  # Streams of episode seeds.


class EnvRunner:
    """Hands out episodes to play, any number at a time. Every training step goes through `step`.

    Attributes:
        steps, episodes: taken and started so far.
        finished: the episodes that have ended, until the training source takes them.
        recorder: where they go as well, if anywhere.
    """

    def __init__(self, env: EnvSource, schema: Schema, seed: int, policy: str) -> None:
        self.env, self.seed, self._policy = env, seed, policy
        self._history = schema.hints.get("history", 0)
        masks = schema.fields.get("action_masks")
        self._all_legal = None if masks is None else np.ones(masks.shape, bool)
        self.steps = self.episodes = 0
        self.finished: list[Play] = []
        self.recorder: Recorder | None = None
        self._idle: list[gymnasium.Env] = []
        self._active: dict[int, Play] = {}

    def start(self) -> Play:
        env = self._idle.pop() if self._idle else make_env(self.env)
        play = Play.start(env, episode_seed(self.seed, self.episodes, TRAINING), record=True)
        play.history = History(self._history)
        self.episodes += 1
        self._active[play.seed] = play
        return play

    def step(self, play: Play, action: Any) -> dict[str, Any]:
        """Take one step. Returns it as one row of a loader's transitions, with `action` as it was chosen."""
        assert play.steps is not None
        mask, states = play.action_mask, play.stacked_state
        play.step(action)
        self.steps += 1
        row = play.steps.rows[-1]
        kept = ("rewards", "terminations", "truncations", "action_rewards")
        transition = {name: row[name] for name in kept if name in row}
        transition |= {"states": states, "actions": action, "next_states": play.stacked_state}
        if self._all_legal is not None:
            for name, given in {"action_masks": mask, "next_action_masks": play.action_mask}.items():
                transition[name] = self._all_legal if given is None else given
        for path, values in flatten({"state": play.state, "reward": row["rewards"]}).items():
            if not np.isfinite(values).all():
                del self._active[play.seed]
                raise UnsuitableError(
                    f"its {path} is NaN or infinite at step {play.length} from seed {play.seed}."
                )
        if play.done:
            self._end(play)
            self.finished.append(play)
        return transition

    def close(self) -> None:
        """Record the unfinished episodes, as truncated ones."""
        for play in list(self._active.values()):
            self._end(play)
        for env in self._idle:
            env.close()

    def _end(self, play: Play) -> None:
        del self._active[play.seed]
        self._idle.append(play.env)
        if self.recorder is not None and play.length:
            self.recorder.add(
                play.episode(env=env_name(self.env), policy=self._policy, training_steps=self.steps)
            )
        play.steps = None
