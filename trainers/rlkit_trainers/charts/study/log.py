"""`log`: simulated episodes as an ordinary dataset, with every window's statistic at every step.

The window does not change the process, and episodes go on past alarms, so a log scores any policy exactly.
"""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlkit_data import Dataset, DatasetWriter, load_dataset
from rlkit_data.errors import UnsuitableError
from rlkit_data.progress import progress_bar
from rlkit_data.system.atomic import atomic_output
from rlkit_data.system.seeding import derive_key
from rlkit_schemas import Discrete, Schema
from rlkit_trainers.charts.inputs import observe
from rlkit_trainers.charts.rules import Rule, Runs
from rlkit_trainers.charts.saved import Location
from rlkit_trainers.charts.settings import Design, Effort
from rlkit_trainers.charts.study.calibration import Calibration, load_calibration
from rlkit_trainers.charts.study.rewards import Rewards
from rlkit_trainers.charts.study.simulation import Fault, generator
from rlkit_trainers.config import check_range

_IN_CONTROL_EVERY = 8  # episodes
_OTHER_FAULTS = 0.3  # of the faults: changes of spread or shape


def simulate(
    calibration: Calibration, fault: Fault, lead: int, steps: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows [1, T, d] and all statistics [1, T, K] of `lead` in-control rows, then `steps` faulty."""
    process, detector = calibration.process, calibration.detector
    change = process.change([fault], random)
    rows = np.concatenate([process.rows(1, lead, random), process.rows(1, steps, random, change)], axis=1)
    return rows, detector.statistics(rows, detector.contrasts(rows, derive_key(int(random.integers(2**63)))))


def log(
    limits: Location | Calibration,
    output: Location,
    *,
    episodes: int = Effort.episodes,
    reward: str = "alg1",
    seed: int = 0,
    workers: int | None = None,
) -> Dataset:
    """Write a new dataset of episodes in which windows are chosen uniformly from those that are ready."""
    calibration, rewards = load_calibration(limits, workers), Rewards(reward)
    check_range("episodes", episodes, 2 * _IN_CONTROL_EVERY, 1_000_000)
    hints = {"chart": calibration.settings | {"reward": reward, "log_seed": seed}}
    schema = Schema({}, Discrete(len(calibration.detector.design.windows)), hints=hints)
    with (
        atomic_output(output) as draft,
        DatasetWriter(draft, schema, message="chart log") as writer,
        progress_bar(episodes, "log", "episode") as bar,
    ):
        for number in range(episodes):
            random = generator("log", seed, number)
            fault, lead, steps = _draw_scenario(number, calibration, random)
            episode = _episode(
                calibration, *simulate(calibration, fault, lead, steps, random), lead, rewards, random
            )
            writer.add(episode, {"fault": fault.kind, "size": float(fault.size), "in_control_rows": lead})
            bar.update()
    return load_dataset(output)


def _draw_scenario(
    number: int, calibration: Calibration, random: np.random.Generator
) -> tuple[Fault, int, int]:
    """A fault, the rows before it, and enough rows after it for most charts to have found it."""
    if number % _IN_CONTROL_EVERY == 0:
        return Fault("none", 0), round(2 * calibration.arl0), 0
    if random.random() > _OTHER_FAULTS:
        fault = Fault.draw_shift(random)
        steps = min(120, round(30 / fault.size))
    else:
        others = (
            Fault("spread", random.uniform(0, 0.4)),
            Fault("spread", random.uniform(1.5, 2.5)),
            Fault("shape"),
        )
        which = random.integers(len(others))
        fault, steps = others[which], (10, 35, 45)[which]
    lead = int(random.integers(20, 70)) if random.random() < 0.5 else 0
    return fault, lead, steps + calibration.detector.design.windows[-1]


def _episode(
    calibration: Calibration,
    rows: np.ndarray,
    statistics: np.ndarray,
    lead: int,
    rewards: Rewards,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    windows, steps = calibration.detector.design.windows, np.arange(rows.shape[1])
    runs = Runs.of(calibration.limits.excess(statistics), rows)
    excess = runs.excess[0, :, : len(windows)]
    masks = excess > -np.inf
    masks[:, 0] = True  # Until the shortest window is ready, choosing it lets the row pass untested.
    actions, delays = random.integers(masks.sum(axis=1)), steps + 1 - lead
    earned = rewards(excess, delays, actions, alarmed_before(excess[steps, actions]))
    probabilities = (masks / masks.sum(axis=1, keepdims=True)).astype(np.float32)
    return {
        "states": observe("summaries", runs, windows, np.zeros_like(steps), steps),
        "actions": actions,
        "action_masks": masks,
        "action_probabilities": probabilities,
        "behavior_probabilities": probabilities[steps, actions],
        "rewards": earned[steps, actions],
        "action_rewards": earned,
        "rows": rows[0],
        "ready": runs.excess[0] > -np.inf,
        "statistics": np.nan_to_num(statistics[0]),
        "distances": np.nan_to_num(-runs.excess[0], posinf=0),
        "faulty": delays > 0,
    }


def alarmed_before(scores: np.ndarray) -> np.ndarray:
    """[..., T]: whether an earlier one of `scores` [..., T] reached its limit."""
    return np.cumsum(scores >= 0, axis=-1) > (scores >= 0)


@dataclass(frozen=True)
class Log:
    """A dataset that `log` wrote, in memory. E episodes are padded to T steps, where nothing is ready.

    Attributes:
        actions: [E, T].
        lengths, leads: [E], the steps in all and before the fault.
        faults: [E], their kinds.
    """

    dataset: Dataset
    runs: Runs
    actions: np.ndarray
    lengths: np.ndarray
    leads: np.ndarray
    faults: np.ndarray

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the calibration that it was made with."""
        return self.dataset.schema.hints["chart"]

    @property
    def design(self) -> Design:
        return Design(**self.settings["design"])

    @property
    def delays(self) -> np.ndarray:
        """[E, T], rows since the fault began, the first being 1."""
        return np.arange(1, self.actions.shape[1] + 1) - self.leads[:, None]

    def run_lengths(self, rule: Rule, threshold: float = 0) -> np.ndarray:
        """[E], exactly when `rule` would first have alarmed, counting from 1; inf if not in the episode."""
        alarms = rule.scores(self.runs, threshold) > threshold
        return np.where(alarms.any(axis=1), alarms.argmax(axis=1) + 1, np.inf)


def read_log(dataset: Dataset | str | os.PathLike[str]) -> Log:
    dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
    if "chart" not in dataset.schema.hints or not len(dataset):
        raise UnsuitableError(
            f"{dataset.url} holds no chart episodes. Make some with `rlkit-data chart log`."
        )
    fields = ["distances", "ready", "rows", "actions"]
    (batch,) = dataset.padded_episodes(len(dataset), shuffle=False, fields=fields, rank=0, world_size=1)
    runs = Runs.of(np.where(batch["ready"], -batch["distances"], -np.inf), batch["rows"])
    table = (dataset.episodes[name].to_numpy() for name in ("length", "in_control_rows", "fault"))
    return Log(dataset, runs, batch["actions"], *table)
