"""Runs that differ only in their seed, and what tells one such group from another."""

import json
import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from rlkit_data.errors import SettingError
from rlkit_trainers.runs.run import METRICS, Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """What one run came to.

    Attributes:
        rows: its validations.
        metrics: the finite ones of the weights that it kept.
    """

    run: Run
    rows: list[dict[str, Any]]
    metrics: dict[str, float]
    updates: int

    @classmethod
    def of(cls, run: Run) -> "Result":
        rows = run.metrics
        with run.blaming(run.path / METRICS):
            kept = [row["validation"] for row in rows if row["best"]]
            metrics = {name: v for name, v in dict(*kept[-1:]).items() if v is not None and math.isfinite(v)}
            updates = max((int(row["updates"]) for row in rows), default=0)
        if not kept:
            logger.warning("%s has not been validated yet, so it has no metrics.", run.path)
        return cls(run, rows, metrics, updates)

    def curve(self, unit: str, metric: str) -> np.ndarray:
        """[2, N]: the "updates" or "steps" at each validation that has this metric, and its values."""
        rows = [row for row in self.rows if metric in row["validation"]]
        return np.array([[row[unit] for row in rows], [row["validation"][metric] for row in rows]], float)


@dataclass
class Group:
    """
    Attributes:
        settings: its values of those in which the runs differ.
        label: the algorithm, and as few of those as tell it from the other groups.
    """

    algorithm: str
    settings: dict[str, Any]
    label: str = ""
    results: list[Result] = field(default_factory=list)

    @property
    def seeds(self) -> list[int]:
        return [result.run.description["seed"] for result in self.results]

    def values(self, metric: str) -> list[float]:
        return [result.metrics[metric] for result in self.results if metric in result.metrics]


def find_runs(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Each run once. A folder of runs stands for those in it."""
    runs: dict[PurePath, Run] = {}
    for given in map(Run, paths):
        inside = (
            [] if given.exists() else [run for run in map(Run, sorted(given.path.glob("*"))) if run.exists()]
        )
        for run in inside or [given]:
            runs.setdefault(run.path.resolve(), run)
    if not runs:
        raise SettingError("There is no run to compare. Name some.")
    return list(runs.values())


def group_over_seeds(runs: Sequence[Run]) -> list[Group]:
    """In the order of their first runs."""
    sources = _source_names(runs)
    settings = [source | _settings(run, runs) for run, source in zip(runs, sources, strict=True)]
    differing = _differing(settings)
    groups: dict[str, Group] = {}
    for run, own in zip(runs, settings, strict=True):
        algorithm = str(run.description.get("own_algorithm") or run.description["algorithm"])
        shown = {name: own[name] for name in differing if name in own}
        groups.setdefault(json.dumps([algorithm, shown]), Group(algorithm, shown)).results.append(
            Result.of(run)
        )
    for group in groups.values():
        kin = [other.settings for other in groups.values() if other.algorithm == group.algorithm]
        names = [name for name in group.settings if name in ("dataset", "env") or name in _differing(kin)]
        group.label = ", ".join(
            [group.algorithm, *(f"{name}={as_text(group.settings[name])}" for name in names)]
        )
        for seed, count in Counter(group.seeds).items():
            if count > 1:
                logger.warning(
                    "%s runs of %r share the seed %s, so their spread says less.", count, group.label, seed
                )
    return list(groups.values())


def as_text(setting: Any) -> str:
    return "default" if setting is None else f"{setting:g}" if isinstance(setting, float) else str(setting)


def _settings(run: Run, runs: Sequence[Run]) -> dict[str, Any]:
    description = run.description
    with run.blaming(run.path):
        settings = {"network": None, **description["config"], "processes": description.get("processes", 1)}
    if settings.get("epochs"):
        settings.pop("updates", None)  # The epochs overrule it.
    if name := description.get("own_network"):  # One function may build several networks.
        built = {
            other.description.get("network") for other in runs if other.description.get("own_network") == name
        }
        settings["network"] = name if len(built) == 1 else f"{name} ({description.get('network')})"
    return settings


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those that have several values. To lack a setting, as another algorithm does, is no difference."""
    names = dict.fromkeys(name for own in settings for name in own)
    values = {name: [own[name] for own in settings if name in own] for name in names}
    return [name for name, given in values.items() if any(value != given[0] for value in given)]


def _source_names(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """What each run learnt from. Datasets go by their checksums, and are named by their folders."""
    names: dict[str, str] = {}
    for run in runs:
        with run.blaming(run.path):
            if dataset := run.description["dataset"]:
                names.setdefault(dataset["checksum"], PurePath(dataset["path"]).name)
    uses = Counter(names.values())
    names = {key: name if uses[name] == 1 else f"{name}@{key[:8]}" for key, name in names.items()}
    sources = [(run.description["dataset"], run.description.get("env")) for run in runs]
    return [{"dataset": names[data["checksum"]] if data else "-", "env": env or "-"} for data, env in sources]
