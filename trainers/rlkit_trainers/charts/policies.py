"""Learned rules, and the folders that hold them. Only a neural one needs torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.errors import UnsuitableError, require
from rlkit_trainers.charts.inputs import observe, summaries
from rlkit_trainers.charts.rules import Rule, Runs
from rlkit_trainers.charts.run_lengths import find_limit, steady_lead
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


@dataclass(frozen=True, eq=False)
class Mixture(Rule):
    """Alarms on the weighted odds of all statistics and kinds of fault: log sum_k exp(a[k] * x[k] + b[k]).

    That is the form of the odds of any fault at all, when each x[k] tells those of one. It is not told the
    chart's age, so it cannot buy short delays with early false alarms.

    Attributes:
        slopes, offsets: a and b, for the excess of each of `choices` and then the evidence of each kind.
    """

    choices: tuple[int, ...]
    slopes: np.ndarray
    offsets: np.ndarray

    def terms(self, runs: Runs) -> np.ndarray:
        """[R, T, K + kinds], a * x + b."""
        if runs.evidence is None:
            raise UnsuitableError("These runs lack the evidence that a mixture weighs. Make a new log.")
        inputs = np.concatenate([runs.excess[..., self.choices], runs.evidence], axis=2, dtype=np.float32)
        return inputs * self.slopes.astype(np.float32) + self.offsets.astype(np.float32)

    def choose(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The leading term. The kinds of fault are numbered on from the statistics."""
        return self.terms(runs)[run, step].argmax(axis=1)

    def scores(self, runs: Runs, floor: float | np.ndarray = -np.inf) -> np.ndarray:
        terms = self.terms(runs)
        leading = terms.max(axis=2)
        return leading + np.log(np.exp(terms - leading[..., None]).sum(axis=2))

    def calibrate(self, pieces: Runs, arl0: float) -> float:
        """The threshold that gives `arl0` to a chart that is already running."""
        return find_limit(self.scores(pieces), arl0, lead=steady_lead(arl0))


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
        weights = [
            np.array(description[name], float) for name in ("slopes", "offsets") if inputs == "evidence"
        ]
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
    if weights:
        return Mixture(choices, *weights)
    if boosted:
        return Boosted(choices, require("lightgbm", "train").Booster(model_str=boosted[0]), boosted[1])
    policy = require("rlkit_trainers.inference.policy", "train").load_policy(Path(folder).expanduser())
    return Neural(choices, policy, inputs, windows)
