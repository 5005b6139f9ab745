"""Arrays of steps as the player shows them: grids as pictures, and anything else as lines."""

import base64
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlkit_data.episode.grids import grid_shape, has_channels_last
from rlkit_data.report.bounds import clipped
from rlkit_schemas import Schema

MOST_LINES, MOST_CHANNELS, MOST_SIDE = 24, 16, 128
_BOARD_SIDE = 48  # Larger grids are taken for images.
_MOST_CELLS = 40_000  # of one step, over all channels


def of_states(path: str, steps: np.ndarray, schema: Schema) -> dict[str, Any]:
    names = schema.fields[path].feature_names
    if steps.dtype.kind == "c":
        steps, path = np.abs(steps), f"|{path}|"
    if steps.ndim == 5 and has_channels_last(steps.shape[2:]):  # A stack of frames: show the newest.
        steps, path, names = steps[:, -1], f"{path}[-1]", None
    if (shape := grid_shape(steps.shape[1:])) is None:
        return lines(path, steps, names if steps.ndim == 2 else None)
    last = has_channels_last(steps.shape[1:])
    grids = np.moveaxis(steps, -1, 1) if last else steps.reshape(len(steps), *shape)
    if "moves" in schema.hints:  # Those are [dx, dy], so the first axis runs across.
        grids = grids.swapaxes(2, 3)
    return _pictures(path, grids, names if steps.ndim == 4 and not last else None)


def lines(path: str, steps: np.ndarray, names: Sequence[str] | None) -> dict[str, Any]:
    """Of many features, the first ones that change. `data` is float32 [feature, step]."""
    rows = steps.reshape(len(steps), -1)
    shown = np.sort(np.argsort((rows == rows[0]).all(axis=0), kind="stable")[:MOST_LINES]).tolist()
    with np.errstate(over="ignore"):
        values = rows[:, shown].T.astype("<f4")
    return {
        "kind": "lines",
        "title": _title(path, len(shown), rows.shape[1], "features"),
        "names": [clipped(names[i], 40) if names else f"[{i}]" if rows.shape[1] > 1 else "" for i in shown],
        "data": _packed(values),
    }


def _pictures(path: str, grids: np.ndarray, names: Sequence[str] | None) -> dict[str, Any]:
    """`data` is uint8 [step, channel, row, column] across each channel's range, as changes between steps."""
    total, side = grids.shape[1], max(grids.shape[2:])
    grids = grids[:, :MOST_CHANNELS]
    stride = math.ceil(max(side / MOST_SIDE, math.sqrt(grids[0].size / _MOST_CELLS)))
    with np.errstate(over="ignore"):
        values = np.nan_to_num(grids[..., ::stride, ::stride].astype(np.float32), nan=0, posinf=0, neginf=0)
    axes = (0, 2, 3)
    low, high = values.min(axes).clip(max=0).astype(float), values.max(axes).clip(min=0).astype(float)
    board = names is not None or (side <= _BOARD_SIDE and len(np.unique(values[0])) <= 16)
    style = "board" if board and total > 1 else "colour" if total == 3 else "grey"
    if style == "colour":
        low[:], high[:] = low.min(), high.max()
    levels = np.empty(values.shape, np.uint8)
    for channel, (start, span) in enumerate(zip(low, high - low, strict=True)):
        levels[:, channel] = np.rint((values[:, channel] - start) * (255 / (span or 1)))
    return {
        "kind": "pictures",
        "title": _title(path, grids.shape[1], total, "channels")
        + (f", shrunk {stride} times" * (stride > 1)),
        "style": style,
        "shape": levels.shape[1:],
        "names": [clipped(names[i], 40) if names else f"channel {i}" for i in range(grids.shape[1])],
        "ranges": np.stack([low, high], axis=1).tolist(),
        "densities": (levels > 0).mean(axes).round(4).tolist(),
        "data": _packed(np.diff(levels, axis=0, prepend=np.uint8(0))),
    }


def _title(path: str, shown: int, total: int, noun: str) -> str:
    return clipped(path) + (f", {shown} of {total:,} {noun}" if shown < total else "")


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes(), 4)).decode()
