"""The picture of a run's learning curves."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

COLUMNS = 3
COLOURS = {"train": "tab:blue", "validation": "tab:orange"}


def draw_curves(rows: Sequence[Mapping[str, Any]], title: str) -> bytes:
    """A PNG with one panel for each metric in `rows`, and a dashed line where the weights were best."""
    names = list(dict.fromkeys(name for row in rows for split in COLOURS for name in row[split]))
    names = [name for name in names if not name.endswith("standard_error")]
    columns = min(COLUMNS, len(names))
    lines = math.ceil(len(names) / columns)
    figure = Figure(figsize=(3.8 * columns, 2.6 * lines + 0.4), layout="constrained")
    figure.suptitle(title)
    axis = "steps" if "steps" in rows[0] else "updates"
    best = [row[axis] for row in rows if row["best"]]
    for index, name in enumerate(names, start=1):
        axes = figure.add_subplot(lines, columns, index, title=name.replace("_", " "), xlabel=axis)
        for split, colour in COLOURS.items():
            if points := [(row[axis], row[split][name]) for row in rows if name in row[split]]:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=split)
        for kept in best[-1:]:
            axes.axvline(kept, color="grey", linestyle="--", linewidth=1, label="kept")
        axes.legend(frameon=False, fontsize="small")
    return to_png(figure)


def to_png(figure: Figure, dpi: int = 90, maker: str = "rlkit-data") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=dpi, metadata={"Software": maker})
    return picture.getvalue()
