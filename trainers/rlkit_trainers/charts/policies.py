"""Learned rules, and the folders that hold them. Only a neural one needs torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.errors import UnsuitableError, require
from rlkit_trainers.charts.inputs import observe, summaries
from rlkit_trainers.charts.rules import Rule, Runs
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import Design

_CHUNK = 8192  # States that are built at once.


@dataclass(frozen=True)
class Boosted(Rule):
    """Tests the statistic furthest past its limit if boosted trees favour an alarm, else the lowest."""

    choices: tuple[int, ...]
    trees: Any
    cut: float

    def preference(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        """[N], by how much an alarm is favoured, in log odds."""
        features = summaries(runs, self.choices, run, step)
        return self.trees.predict(features, raw_score=True, num_threads=1) - self.cut

    def choose(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        excess = runs.excess[run, step][:, self.choices]
        lowest = np.where(excess > -np.inf, excess, np.inf).argmin(axis=1)
        return np.array(self.choices)[
            np.where(self.preference(runs, run, step) > 0, excess.argmax(axis=1), lowest)
        ]


@dataclass(frozen=True)
class Neural(Rule):
    """The greedy choice of a run that `load_policy` opens, among the windows that are ready."""

    choices: tuple[int, ...]
    policy: Any
    inputs: str
    windows: tuple[int, ...]

    def choose(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        ready = runs.excess[run, step][:, self.choices] > -np.inf
        parts = [slice(first, first + _CHUNK) for first in range(0, len(run), _CHUNK)]
        return np.concatenate(
            [
                self.policy.act(observe(self.inputs, runs, self.windows, run[p], step[p]), ready[p])
                for p in parts
            ]
        )


def policy_design(folder: Location) -> Design:
    """The statistics that a policy learnt from."""
    with ChartFolder(folder, "policy").opened() as (description, _):
        return Design(**description["design"])


def load_rule(folder: Location, design: Design, variables: int) -> Rule:
    """The policy that `chart train` wrote, for so many variables and the statistics of `design`."""
    with ChartFolder(folder, "policy").opened() as (description, arrays):
        windows, inputs = tuple(description["design"]["windows"]), description["inputs"]
        choices, learnt_on = tuple(description["choices"]), description["variables"]
        boosted = (arrays["trees"].tobytes().decode(), float(description["cut"])) if arrays else None
    if windows != design.windows:
        raise UnsuitableError(
            f"{folder} chooses among the windows {list(windows)}, not {list(design.windows)}. "
            "Train it on a log with those."
        )
    if inputs == "rows" and variables != learnt_on:
        raise UnsuitableError(
            f"{folder} reads rows of {learnt_on} variables, not {variables}. "
            "Train it with --inputs distances."
        )
    if boosted:
        return Boosted(choices, require("lightgbm", "train").Booster(model_str=boosted[0]), boosted[1])
    policy = require("rlkit_trainers.inference.policy", "train").load_policy(Path(folder).expanduser())
    return Neural(choices, policy, inputs, windows)
