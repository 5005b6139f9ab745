"""`log`: simulated episodes as an ordinary dataset, with every window's statistic at every step.

The window does not change the process, and episodes go on past alarms, so a log scores any policy exactly.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlkit_data import Dataset, DatasetWriter, load_dataset
from rlkit_data.errors import UnsuitableError
from rlkit_data.progress import progress_bar
from rlkit_data.system.atomic import atomic_output
from rlkit_data.system.seeding import derive_key
from rlkit_schemas import Discrete, Schema
from rlkit_trainers.charts.inputs import observe
from rlkit_trainers.charts.rules import Rule, Runs
from rlkit_trainers.charts.run_lengths import Limits
from rlkit_trainers.charts.saved import Location
from rlkit_trainers.charts.settings import Design, Effort
from rlkit_trainers.charts.statistics.detector import Detector
from rlkit_trainers.charts.study.calibration import Calibration, load_calibration
from rlkit_trainers.charts.study.rewards import Rewards
from rlkit_trainers.charts.study.simulation import Fault, Process, generator
from rlkit_trainers.config import check_range

IN_CONTROL_EVERY = 8  # episodes
_OTHER_FAULTS = 0.3  # of the faults: changes of spread or shape


class Scenario(NamedTuple):
    """The rows [1, T, d] of an episode, the first `lead` of them in control; and the fault after those."""

    rows: np.ndarray
    lead: int
    kind: str
    size: float


def simulate(process: Process, fault: Fault, lead: int, steps: int, random: np.random.Generator) -> Scenario:
    """`lead` in-control rows, then `steps` faulty."""
    change = process.change([fault], random)
    rows = np.concatenate([process.rows(1, lead, random), process.rows(1, steps, random, change)], axis=1)
    return Scenario(rows, lead, fault.kind, fault.size)


def statistics_of(detector: Detector, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[R, T, K], of charts that start afresh on `rows`."""
    return detector.statistics(rows, detector.contrasts(rows, derive_key(int(random.integers(2**63)))))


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
    calibration = load_calibration(limits, workers)
    check_range("episodes", episodes, 2 * IN_CONTROL_EVERY, 1_000_000)

    def draw(number: int, random: np.random.Generator) -> Scenario:
        return simulate(calibration.process, *_draw_scenario(number, calibration, random), random)

    made_with = calibration.settings | {"reward": reward, "log_seed": seed}
    return write_log(output, calibration.detector, calibration.limits, made_with, episodes, draw)


def write_log(
    output: Location,
    detector: Detector,
    limits: Limits,
    settings: dict[str, Any],
    episodes: int,
    draw: Callable[[int, np.random.Generator], Scenario],
) -> Dataset:
    """As `log`, with the scenarios that `draw` gives for each number. `settings` become the `Log`'s."""
    rewards = Rewards(settings["reward"])
    schema = Schema({}, Discrete(len(detector.design.windows)), hints={"chart": settings})
    with (
        atomic_output(output) as draft,
        DatasetWriter(draft, schema, message="chart log") as writer,
        progress_bar(episodes, "log", "episode") as bar,
    ):
        for number in range(episodes):
            random = generator("log", settings["log_seed"], number)
            rows, lead, kind, size = draw(number, random)
            episode = _episode(detector, limits, rows, lead, rewards, random)
            writer.add(episode, {"fault": kind, "size": float(size), "in_control_rows": lead})
            bar.update()
    return load_dataset(output)


def _draw_scenario(
    number: int, calibration: Calibration, random: np.random.Generator
) -> tuple[Fault, int, int]:
    """A fault, the rows before it, and enough rows after it for most charts to have found it."""
    if number % IN_CONTROL_EVERY == 0:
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
    detector: Detector,
    limits: Limits,
    rows: np.ndarray,
    lead: int,
    rewards: Rewards,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    windows, steps = detector.design.windows, np.arange(rows.shape[1])
    statistics = statistics_of(detector, rows, random)
    runs = Runs.of(limits.excess(statistics), rows)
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
        "evidence": detector.evidence.of(rows)[0],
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
        alarms &= np.arange(alarms.shape[1]) < self.lengths[:, None]
        return np.where(alarms.any(axis=1), alarms.argmax(axis=1) + 1, np.inf)


def read_log(dataset: Dataset | str | os.PathLike[str]) -> Log:
    dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
    if "chart" not in dataset.schema.hints or not len(dataset):
        raise UnsuitableError(
            f"{dataset.url} holds no chart episodes. Make some with `rlkit-data chart log`."
        )
    fields = ["distances", "ready", "rows", "actions", *{"evidence"}.intersection(dataset.schema.fields)]
    (batch,) = dataset.padded_episodes(len(dataset), shuffle=False, fields=fields, rank=0, world_size=1)
    runs = Runs.of(
        np.where(batch["ready"], -batch["distances"], -np.inf), batch["rows"], batch.get("evidence")
    )
    table = (dataset.episodes[name].to_numpy() for name in ("length", "in_control_rows", "fault"))
    return Log(dataset, runs, batch["actions"], *table)
