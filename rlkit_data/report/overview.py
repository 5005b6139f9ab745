"""The dataset's totals, fields, findings and episode table."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from rlkit_data.checks import Finding
from rlkit_data.dataset import Dataset
from rlkit_data.report.bounds import cell, clipped, within
from rlkit_data.system.wording import size, some

MOST_FIELDS, MOST_ROWS, MOST_COLUMNS, MOST_LISTED = 100, 5000, 16, 24
TABLE_BYTES = 1_000_000
_EXTREMES = 50  # Of return and length, at each end, so that sorting a sample still finds them.
_UNSHOWN = ("terminated", "truncated", "has_final_state", "episode_id", "content_hash")


def summary(dataset: Dataset) -> dict[str, Any]:
    table, schema, manifest = dataset.episodes, dataset.schema, dataset._view.snapshot.manifest
    returns, steps, terminated = table["return"].to_numpy(), dataset.num_steps, table["terminated"].to_numpy()
    whole = "" if dataset._view.is_whole else ", whole dataset"
    facts = [
        (
            "episodes",
            f"{len(dataset):,}",
            f"{terminated.sum():,} terminated, {(~terminated).sum():,} truncated",
        ),
        ("steps", f"{steps:,}", f"{steps / len(dataset):,.1f} an episode"),
        ("mean return", f"{returns.mean():,.4g}", f"from {returns.min():,.4g} to {returns.max():,.4g}"),
        (
            "on disk",
            size(manifest.stored_bytes),
            f"{size(manifest.stored_bytes / manifest.steps)} a step{whole}",
        ),
    ]
    fields = [
        [
            clipped(path),
            f"{spec}{', optional' if spec.optional else ''}",
            clipped(some(spec.feature_names or (), 12)),
        ]
        for path, spec in list(schema.fields.items())[:MOST_FIELDS]
    ]
    if len(schema.fields) > MOST_FIELDS:
        fields.append([f"and {len(schema.fields) - MOST_FIELDS:,} more", "", ""])
    about = [
        f"revision {dataset.revision} of {manifest.created[:10]}",
        f"schema {schema.name or 'inferred'}",
        f"actions {schema.action_space}",
    ]
    return {
        "about": list(map(clipped, about)),
        "facts": facts,
        "fields": fields,
        "release": version("rlkit-data"),
    }


def findings(found: Sequence[Finding], episodes: int) -> list[dict[str, Any]]:
    return [
        {
            "code": finding.code,
            "severity": finding.severity,
            "message": clipped(finding.message, 1000),
            "count": len(finding.episodes),
            "episodes": [] if len(finding.episodes) == episodes else list(finding.episodes[:MOST_LISTED]),
        }
        for finding in found
    ]


def table(dataset: Dataset, played: Sequence[int], found: Sequence[Finding]) -> dict[str, Any]:
    """Every episode if they fit. Else those played, the extreme and the faulty, and others evenly spaced."""
    episodes = dataset.episodes
    shown = [
        name
        for name in episodes.columns
        if name not in _UNSHOWN and episodes[name].null_count() < len(dataset)
    ]
    shown, ends = shown[:MOST_COLUMNS], np.where(episodes["terminated"], "terminated", "truncated")
    orders = [episodes[name].arg_sort().to_numpy() for name in ("return", "length")]
    extremes = np.stack([end[:_EXTREMES] for order in orders for end in (order, order[::-1])], axis=1).ravel()
    notable = [*played, *extremes.tolist(), *(index for one in found for index in one.episodes[:MOST_LISTED])]

    def rows(count: int) -> list[list[Any]]:
        chosen = list(dict.fromkeys([*notable, *spaced(len(dataset), count - len(set(notable)))]))[:count]
        chosen = sorted(chosen) if count < len(dataset) else list(range(count))
        cells = (list(map(cell, row)) for row in episodes[chosen, shown].iter_rows())
        return [[*row[:3], str(ends[row[0]]), *row[3:]] for row in cells]

    return {
        "columns": [*shown[:3], "end", *map(clipped, shown[3:])],
        "rows": within(TABLE_BYTES, min(len(dataset), MOST_ROWS), rows),
        "total": len(dataset),
    }


def spaced(total: int, count: int) -> list[int]:
    """Up to `count` evenly spaced numbers below `total`."""
    return np.linspace(0, total - 1, min(max(count, 0), total)).round().astype(int).tolist()
