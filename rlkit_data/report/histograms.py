"""Histograms of return, length and actions, as labelled bars."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from rlkit_data.dataset import Dataset
from rlkit_data.report.bounds import clipped
from rlkit_data.report.overview import spaced
from rlkit_schemas import Discrete

BINS, MOST_ACTIONS, MOST_ENTRIES = 30, 12, 9
_ACTION_EPISODES, _ACTION_STEPS = 5000, 2_000_000  # Actions are counted in up to so many.


def of(dataset: Dataset) -> list[dict[str, Any]]:
    table, space = dataset.episodes, dataset.schema.action_space
    charts = [binned(name, table[name].to_numpy(), "episode") for name in ("return", "length")]
    actions, note = _actions(dataset)
    if len(actions) == 0:
        return charts
    if isinstance(space, Discrete):
        return [*charts, _by_action(actions[:, 0].astype(np.int64), space, note)]
    several = math.prod(dataset.schema.fields["actions"].shape) > 1
    names = [f"actions[{entry}]" if several else "actions" for entry in range(actions.shape[1])]
    return charts + [
        binned(name, values, "step", note) for name, values in zip(names, actions.T, strict=True)
    ]


def binned(title: str, values: np.ndarray, unit: str, note: str = "") -> dict[str, Any]:
    """Whole numbers get bins of a whole width, since unequal ones would show peaks that are not there."""
    values = values.astype(float)
    low, high = values.min(), values.max()
    if (values == values.round()).all() and max(-low, high) < 2**53:
        width = math.ceil((high - low + 1) / BINS)
        counts = np.bincount(((values - low) // width).astype(int))
        starts = range(int(low), int(high) + 1, width)
        labels = [f"{s:,}" if width == 1 else f"{s:,} to {min(s + width - 1, int(high)):,}" for s in starts]
    else:
        places = (values / 2 - low / 2) / ((high / 2 - low / 2) or 1)  # Halved, so that nothing overflows.
        counts = np.bincount(np.minimum(places * BINS, BINS - 1).astype(int))
        edges = np.linspace(low / 2, high / 2, len(counts) + 1) * 2
        labels = [f"{start:.4g} to {stop:.4g}" for start, stop in pairwise(edges)]
    return {
        "title": title,
        "note": ", ".join(filter(None, [f"median {np.median(values):,.4g}", note])),
        "unit": unit,
        "counts": counts.tolist(),
        "labels": labels,
        "range": [low, high],
    }


def _actions(dataset: Dataset) -> tuple[np.ndarray, str]:
    """The known actions [N, entries], and a note on any that are left out."""
    count = min(_ACTION_EPISODES, max(1, _ACTION_STEPS * len(dataset) // dataset.num_steps))
    fields = ["actions", *dataset.schema.paths("action_known")]
    parts, hidden = [], 0
    for index in (chosen := spaced(len(dataset), count)):
        episode = dataset.read(index, fields)
        known = episode.get("action_known", np.ones(episode.num_steps, bool))
        parts.append(episode["actions"].reshape(len(known), -1)[known, :MOST_ENTRIES])
        hidden += len(known) - len(parts[-1])
    notes = [f"{hidden:,} hidden"] * (hidden > 0) + [f"in {len(chosen):,} episodes"] * (count < len(dataset))
    return np.concatenate(parts), ", ".join(notes)


def _by_action(actions: np.ndarray, space: Discrete, note: str) -> dict[str, Any]:
    """Every action of a small space, in its order. Of a large one, the commonest."""
    taken, counts = np.unique(actions, return_counts=True)
    by_action = dict(zip(taken.tolist(), counts.tolist(), strict=True))
    if space.n <= MOST_ACTIONS:
        shown = list(range(space.start, space.start + space.n))
    else:
        shown = sorted(by_action, key=lambda action: -by_action[action])[:MOST_ACTIONS]
        note = ", ".join(filter(None, [f"commonest of {len(taken):,} taken", note]))
    return {
        "title": "actions",
        "note": note,
        "unit": "step",
        "counts": [by_action.get(action, 0) for action in shown],
        "labels": [action_name(space, action) for action in shown],
        "total": len(actions),
    }


def action_name(space: Discrete, action: int) -> str:
    return clipped(space.names[action - space.start], 40) if space.names else str(action)
