"""The picture of a comparison: for each metric, the learning curves above the values that were kept."""

import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlkit_trainers.comparison.groups import Group
from rlkit_trainers.runs.curves import to_png

MAKER = "rlkit-data compare"
LABEL_WIDTH = 36  # characters
COLOURS = colormaps["tab10"](range(10))
DASHES = ("-", "--", ":", "-.")
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def draw_comparison(groups: Sequence[Group], metrics: Sequence[str]) -> bytes:
    """A PNG. The labels of the lower panels are the legend of the upper ones."""
    labels = [textwrap.wrap(group.label, LABEL_WIDTH, max_lines=3, placeholder=" ...") for group in groups]
    heights = [2.6, 0.3 + len(groups) * (0.12 + 0.15 * max(map(len, labels)))]  # inches
    margin = 0.075 * max(len(line) for lines in labels for line in lines)
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table has the same words.
        figure = Figure(
            figsize=(max(margin + 3.4 * len(metrics), 6.5), sum(heights) + 1.2), layout="constrained"
        )
        upper, lower = figure.subplots(2, len(metrics), squeeze=False, height_ratios=heights)
        for metric, curves, kept in zip(metrics, upper, lower, strict=True):
            curves.set_title(metric.replace("_", " "), fontweight="bold")
            _draw_curves(curves, groups, metric)
            _draw_kept(kept, groups, metric)
        upper[0].set_ylabel("validation")
        lower[0].set_yticks(range(len(groups)), ["\n".join(lines) for lines in labels])
        for index, label in enumerate(lower[0].get_yticklabels()):
            label.set_color(tuple(0.85 * COLOURS[index % len(COLOURS), :3]))
        note = (
            "Above: the mean over seeds, in their range. Below: a dot for each seed, and a bar at the mean."
        )
        figure.supxlabel(note, fontsize="small", color="dimgrey")
        return to_png(figure, dpi=120, maker=MAKER)


def _draw_curves(axes: Axes, groups: Sequence[Group], metric: str) -> None:
    rows = [row for group in groups for result in group.results for row in result.rows]
    unit = "steps" if all("steps" in row for row in rows) else "updates"
    for index, group in enumerate(groups):
        curves = [
            np.array(points, float).T
            for result in group.results
            if (
                points := [
                    (row[unit], row["validation"][metric])
                    for row in result.rows
                    if metric in row["validation"]
                ]
            )
        ]
        if not curves:
            continue
        places = np.unique(np.concatenate([x for x, _ in curves]))
        # A seed counts only as far as it got.
        values = np.ma.masked_invalid([np.interp(places, x, y, np.nan, np.nan) for x, y in curves])
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]
        axes.fill_between(
            places, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.18, linewidth=0
        )
        axes.plot(places, values.mean(axis=0), dashes, color=colour, marker="o" if len(places) < 4 else "")
    if axes.lines:
        axes.set_xlabel(unit)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(color="0.92")
    else:
        axes.text(
            0.5, 0.5, "measured at the end only", ha="center", color="dimgrey", transform=axes.transAxes
        )
        axes.set_axis_off()


def _draw_kept(axes: Axes, groups: Sequence[Group], metric: str) -> None:
    for index, group in enumerate(groups):
        if values := group.values(metric):
            colour = COLOURS[index % len(COLOURS)]
            axes.plot(values, [index] * len(values), "o", color=colour, alpha=0.55, markeredgewidth=0)
            axes.plot(np.mean(values), index, "|", color=colour, markersize=15, markeredgewidth=2)
    axes.set_yticks(range(len(groups)), [""] * len(groups))
    axes.set(ylim=(len(groups) - 0.5, -0.5), xlabel="with the weights kept", xmargin=0.1)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="0.92")
