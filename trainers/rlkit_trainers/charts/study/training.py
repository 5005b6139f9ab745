"""`train`: learn which statistic to test, from a log alone or by playing the chart."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data import Dataset, DatasetWriter
from rlkit_data.errors import SettingError, require
from rlkit_data.system.atomic import atomic_output
from rlkit_schemas import Discrete, Schema
from rlkit_trainers.charts.inputs import observe
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import INPUTS, LEARNERS, NETWORKS, REWARDS, Effort
from rlkit_trainers.charts.study.calibration import load_calibration
from rlkit_trainers.charts.study.env import ChartEnv
from rlkit_trainers.charts.study.learners.boosting import boost
from rlkit_trainers.charts.study.learners.mixing import mix
from rlkit_trainers.charts.study.log import Log, alarmed_before, read_log
from rlkit_trainers.charts.study.rewards import Rewards
from rlkit_trainers.config import check_choice, check_range
from rlkit_trainers.registry import canonical_name

BATCH_SIZE, ONLINE_EPISODES = 128, 30
_EPISODE_ROWS = 300


def train(
    learner: str,
    source: Dataset | Location,
    output: Location,
    *,
    online: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    **settings: Any,
) -> Path:
    """Write a policy to the folder `output`. That of a neural learner is also a run that `load_policy` opens.

    Args:
        learner: mixture, lightgbm, lightgbm-combined, pg, sac, or d3rlpy:NAME.
        source: a dataset that `log` wrote; or if `online`, the folder that `calibrate` wrote.
        settings: for neural learners: `reward`, `inputs`, `network`, `updates` or online `episodes`, and any
            other that `fit` or `teach` takes.
    """
    learner = canonical_name(learner)
    check_learner(learner)
    ChartFolder(output, "policy").check_replaceable(overwrite)
    if online and learner not in ("pg", "sac"):
        raise SettingError(f"{learner} learns from a log alone. Online, choose pg or sac.")
    with atomic_output(output, overwrite=overwrite) as draft:
        if not is_neural(learner):
            _train_on_run_lengths(learner, read_log(source), draft, seed, settings)
        else:
            _train_neural(learner, source, draft, online, seed, settings)
    return Path(output).expanduser()


def check_learner(learner: str) -> None:
    if learner not in LEARNERS and (not learner.startswith("d3rlpy:") or learner == "d3rlpy:dt"):
        raise SettingError(
            f"There is no learner {learner!r} for charts. Choose from {', '.join(LEARNERS)}, or d3rlpy:NAME "
            "for bc, bcq, cql, dqn or sac."
        )


def is_neural(learner: str) -> bool:
    return not learner.startswith(("mixture", "lightgbm"))


def _describe(
    learner: str, made_with: dict[str, Any], choices: range, inputs: str, seed: int
) -> dict[str, Any]:
    described = {"learner": learner, "inputs": inputs, "choices": list(choices), "seed": seed}
    return described | {"design": made_with["design"], "variables": made_with["process"]["variables"]}


def _origin(log: Log) -> dict[str, Any]:
    data = log.dataset
    return {"log": {"name": Path(data.url).name, "revision": data.revision, "checksum": data.checksum}}


def _train_on_run_lengths(learner: str, log: Log, folder: Path, seed: int, settings: dict[str, Any]) -> None:
    if settings:
        raise SettingError(f"{learner} takes no {min(settings)}: it learns from distances and run lengths.")
    choices = range(len(log.design.windows if learner == "lightgbm" else log.design.names))
    if learner == "mixture":
        mixture = mix(log)
        weights = {"version": 2, "slopes": mixture.slopes.tolist(), "offsets": mixture.offsets.tolist()}
        description = _describe(learner, log.settings, choices, "evidence", seed) | _origin(log)
        ChartFolder(folder, "policy").save(description | weights)
        return
    policy = boost(log, tuple(choices), seed)
    description = _describe(learner, log.settings, choices, "summaries", seed) | _origin(log)
    trees = np.frombuffer(policy.trees.model_to_string().encode(), np.uint8)
    ChartFolder(folder, "policy").save(description | {"cut": policy.cut}, {"trees": trees})


def _train_neural(
    learner: str, source: Any, folder: Path, online: bool, seed: int, settings: dict[str, Any]
) -> None:
    ours, reward = learner in ("pg", "sac"), settings.pop("reward", REWARDS[0])
    inputs, rewards = settings.pop("inputs", INPUTS[0] if ours else "summaries"), Rewards(reward)
    check_choice("inputs", inputs, INPUTS if ours else ("summaries",))
    algorithm = f"chart-{learner}" if ours else learner
    if ours:
        check_choice("network", settings.get("network", NETWORKS[0]), NETWORKS)
    if learner != "d3rlpy:bc":
        settings.setdefault("gamma", 0)  # A choice changes nothing that follows, so later rewards are noise.
    if learner == "d3rlpy:cql":
        settings.setdefault("alpha", 0.05)  # The logger chose at random, so there is little to stay close to.
    if online:
        calibration, episodes = load_calibration(source), settings.pop("episodes", ONLINE_EPISODES)
        check_range("episodes", episodes, 1, 1_000_000)
        made_with, origin, steps = calibration.settings, {}, episodes * _EPISODE_ROWS
        defaults = {
            "envs": 1,
            "steps": steps,
            "validate_every": max(steps // 5, 3000),
            "validation_episodes": 4,
        }
        env = partial(ChartEnv, calibration, rewards, inputs, _EPISODE_ROWS)
        teach = require("rlkit_trainers.teachers.teaching", "train").teach
        teach(algorithm, env, folder, seed=seed, **defaults | settings)
    else:
        log, updates = read_log(source), settings.pop("updates", Effort.updates)
        check_range("updates", updates, 1, 10**9)
        made_with, origin = log.settings, _origin(log)
        wanted = updates * settings.setdefault("batch_size", BATCH_SIZE) / 0.9  # A tenth will validate.
        with tempfile.TemporaryDirectory() as relabelled:
            steps = _write_relabelled(log, relabelled, rewards, inputs, wanted)
            settings.setdefault("epochs", max(1, round(wanted / steps)))
            fit = require("rlkit_trainers.training.loop", "train").fit
            fit(algorithm, relabelled, folder, seed=seed, **settings)
    description = _describe(learner, made_with, range(len(made_with["design"]["windows"])), inputs, seed)
    ChartFolder(folder, "policy").save(description | origin | {"reward": reward})


def _write_relabelled(log: Log, path: str, rewards: Rewards, inputs: str, wanted: float) -> int:
    """Write a log's first episodes, about `wanted` steps, with these states and rewards. Returns how many."""
    windows, schema = log.design.windows, Schema({}, Discrete(len(log.design.windows)))
    excess = log.runs.excess[: np.searchsorted(log.lengths.cumsum(), wanted) + 1, :, : len(windows)]
    run, step = np.nonzero(excess[..., 0] > -np.inf)
    actions = log.actions[: len(excess)]
    alarmed = alarmed_before(np.take_along_axis(excess, actions[..., None], axis=2)[..., 0])
    earned = rewards(excess[run, step], log.delays[run, step], actions[run, step], alarmed[run, step])
    with DatasetWriter(path, schema) as writer:
        for rows in np.split(np.arange(len(run)), np.flatnonzero(np.diff(run)) + 1):
            taken = actions[run[rows], step[rows]]
            fields = {"states": observe(inputs, log.runs, windows, run[rows], step[rows]), "actions": taken}
            fields |= {"action_masks": excess[run[rows], step[rows]] > -np.inf}
            writer.add(fields | {"rewards": earned[rows, taken], "action_rewards": earned[rows]})
    return len(run)
