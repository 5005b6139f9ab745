"""`compare`: several runs as JSON data, as the lines of a table and as a picture."""

import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from rlkit_data.errors import RunError, SettingError
from rlkit_data.system.atomic import atomic_output
from rlkit_trainers.comparison.groups import Group, as_text, find_runs, group_over_seeds
from rlkit_trainers.comparison.picture import MAKER, draw_comparison
from rlkit_trainers.config import check_choice
from rlkit_trainers.envs import EnvSource
from rlkit_trainers.evaluation.evaluate import evaluate

MAX_METRICS = 4  # That are shown unless others are asked for.
PLAYED = {"mean_return": "played_return", "mean_score": "played_score", "success_rate": "played_success_rate"}


def compare(
    runs: Iterable[str | os.PathLike[str]],
    *,
    metrics: Sequence[str] = (),
    env: EnvSource | None = None,
    episodes: int = 100,
    seed: int = 0,
    picture: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Group runs that differ only in their seed, and give each group's settings and metrics as JSON data.

    Args:
        runs: run folders, or folders of them.
        metrics: those to show. By default up to four that groups have in common.
        env: also play every run there, on the same `episodes` from `seed`, which adds `played_return`.
        picture: where to save a PNG. Without `overwrite`, it replaces only an earlier comparison.
    Returns:
        The `settings` that differ, the `metrics` to show, and `groups`. Each has its `algorithm`, `settings`,
        `runs`, `seeds` and `updates`, and in `metrics`, the `mean`, `std` and `values` of the weights kept.
    """
    if picture is not None and Path(picture).suffix.lower() != ".png":
        raise SettingError(f"{picture} is to be a PNG. Give a name that ends in .png.")
    groups = group_over_seeds(find_runs([runs] if isinstance(runs, str | os.PathLike) else runs))
    for result in (result for group in groups for result in group.results if env is not None):
        played = evaluate(result.run, env=env, episodes=episodes, seed=seed)
        result.metrics.update({name: played[key] for key, name in PLAYED.items() if key in played})
    known = _metrics(groups)
    for metric in (metrics := [metrics] if isinstance(metrics, str) else metrics):
        check_choice("metric", metric, known)
    shared = [name for name in known if sum(bool(group.values(name)) for group in groups) > 1]
    shown = list(dict.fromkeys(metrics)) or (shared or known)[:MAX_METRICS]
    if picture is not None:
        with atomic_output(picture, overwrite=overwrite or _is_comparison(picture)) as draft:
            draft.write_bytes(draw_comparison(groups, shown))
    return {
        "settings": list(dict.fromkeys(name for group in groups for name in group.settings)),
        "metrics": shown,
        "groups": [_summary(group, known) for group in groups],
        "picture": None if picture is None else os.fspath(picture),
    }


def table(comparison: Mapping[str, Any]) -> list[list[str]]:
    """The cells of what `compare` gave, with the heading first."""
    settings, metrics = comparison["settings"], comparison["metrics"]
    rows = [["algorithm", *settings, "seeds", "updates made", *metrics, "runs"]]
    names = {run: Path(run).name for group in comparison["groups"] for run in group["runs"]}
    if len(set(names.values()) - {""}) < len(names):
        names = {run: run for run in names}
    for group in comparison["groups"]:
        lengths = dict.fromkeys(f"{extreme(group['updates']):,}" for extreme in (min, max))
        rows.append(
            [
                group["algorithm"],
                *(as_text(group["settings"].get(name, "-")) for name in settings),
                str(len(group["seeds"])),
                " to ".join(lengths),
                *(_cell(group["metrics"].get(name)) for name in metrics),
                ", ".join(names[run] for run in group["runs"]),
            ]
        )
    return rows


def _metrics(groups: Sequence[Group]) -> list[str]:
    """All that any run has: those from play first, and then by how many groups have them."""
    names = dict.fromkeys(name for group in groups for result in group.results for name in result.metrics)
    if not names:
        raise RunError("None of these runs has been validated yet. Let one train for longer.")
    return sorted(
        (name for name in names if not name.endswith("standard_error")),
        key=lambda name: (name not in PLAYED.values(), -sum(bool(group.values(name)) for group in groups)),
    )


def _summary(group: Group, metrics: Sequence[str]) -> dict[str, Any]:
    return {
        "algorithm": group.algorithm,
        "settings": group.settings,
        "runs": [str(result.run.path) for result in group.results],
        "seeds": group.seeds,
        "updates": [result.updates for result in group.results],
        "metrics": {
            name: {
                "mean": statistics.fmean(values),
                "std": statistics.stdev(values) if len(values) > 1 else None,
                "values": [result.metrics.get(name) for result in group.results],
            }
            for name in metrics
            if (values := group.values(name))
        },
    }


def _cell(metric: Mapping[str, Any] | None) -> str:
    if metric is None:
        return "-"
    mean = _rounded(metric["mean"], 4)
    return mean if metric["std"] is None else f"{mean} +- {_rounded(metric['std'], 2)}"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def _is_comparison(file: str | os.PathLike[str]) -> bool:
    try:
        with Image.open(Path(file).expanduser()) as earlier:
            return earlier.info.get("Software") == MAKER
    except OSError:
        return False
