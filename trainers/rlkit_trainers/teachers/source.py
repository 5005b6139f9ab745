"""What feeds the training loop for `teach`: the teacher's own experience, judged by greedy play."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from rlkit_trainers.algorithm import Batch
from rlkit_trainers.inference.players import greedy_player
from rlkit_trainers.inference.policy import Policy
from rlkit_trainers.play.episodes import episode_seed, judge, play_episodes
from rlkit_trainers.runs.run import Run
from rlkit_trainers.teachers.medium import keep_medium, save_stage
from rlkit_trainers.teachers.runner import CONFIRMATION, VALIDATION, EnvRunner
from rlkit_trainers.teachers.teacher import Teacher
from rlkit_trainers.training.source import TrainingSource

MIN_VALIDATIONS = 10
CONFIRMATION_EPISODES = 100
CONFIDENCE = 3  # Standard errors by which the mean return must pass the goal.


def validation_seeds(seed: int, count: int, stream: int = VALIDATION) -> list[int]:
    return [episode_seed(seed, number, stream) for number in range(count)]


class OnlineSource(TrainingSource):
    """Every validation plays the same episodes, so that their results can be compared.

    A few episodes can reach the goal by luck. So when they do, many new ones are played, and those count.

    Args:
        goal: the mean return that solves the task, if one is known.
        random_return: that of random play, from which the medium level is reckoned.
    """

    unit, objective, maximise = "step", "mean_return", True

    def __init__(
        self, teacher: Teacher, runner: EnvRunner, run: Run, goal: float | None, random_return: float
    ) -> None:
        self._teacher, self._runner, self._run, self._random_return = teacher, runner, run, random_return
        config = teacher.config
        self._goal = goal if goal is not None and config.stop_early else math.inf
        self.total = config.steps
        self.validate_every = min(config.validate_every, math.ceil(config.steps / MIN_VALIDATIONS))

    def __iter__(self) -> Iterator[Batch]:
        return self._teacher.experience(self._runner)

    def position(self, updates: int) -> int:
        return self._runner.steps

    def milestone(self, updates: int) -> dict[str, float]:
        return self.state_dict()

    def assess(self) -> dict[str, float]:
        metrics = self._play(self._teacher.config.validation_episodes, VALIDATION)
        if metrics["mean_return"] >= self._goal:
            metrics = self._play(CONFIRMATION_EPISODES, CONFIRMATION)
        save_stage(self._run, self._runner.steps, self._teacher.state_dict())
        return metrics

    def summary(self) -> dict[str, float]:
        plays, self._runner.finished = self._runner.finished, []
        return {key: value for key, value in judge(plays).items() if "error" not in key} if plays else {}

    def is_finished(self, metrics: Mapping[str, float]) -> bool:
        return metrics["mean_return"] - CONFIDENCE * metrics["standard_error"] >= self._goal

    def conclude(self, run: Run) -> None:
        keep_medium(run, self._random_return)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._runner.steps, "episodes": self._runner.episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._runner.steps, self._runner.episodes = state["steps"], state["episodes"]

    def _play(self, episodes: int, stream: int) -> dict[str, float]:
        seeds = validation_seeds(self._runner.seed, episodes, stream)
        return judge(play_episodes(self._runner.env, greedy_player(Policy(self._teacher)), seeds))
