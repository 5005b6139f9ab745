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
            has_curves = any(
                result.curve("updates", metric).size for group in groups for result in group.results
            )
            (_draw_curves if has_curves else _draw_bars)(curves, groups, metric)
            _draw_kept(kept, groups, metric)
        lower[0].set_yticks(range(len(groups)), ["\n".join(lines) for lines in labels])
        for index, label in enumerate(lower[0].get_yticklabels()):
            label.set_color(tuple(0.85 * COLOURS[index % len(COLOURS), :3]))
        note = "Thin lines and dots are single seeds, and thick marks their mean. Curves show validation."
        figure.supxlabel(note, fontsize="small", color="dimgrey")
        return to_png(figure, dpi=120, maker=MAKER)


def _draw_curves(axes: Axes, groups: Sequence[Group], metric: str) -> None:
    rows = [row for group in groups for result in group.results for row in result.rows]
    unit = "steps" if all("steps" in row for row in rows) else "updates"
    for index, group in enumerate(groups):
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]
        if not (curves := [curve for result in group.results if (curve := result.curve(unit, metric)).size]):
            continue
        for x, y in curves:
            axes.plot(x, y, dashes, color=colour, alpha=0.4, linewidth=0.8, marker="." if len(x) == 1 else "")
        # The mean ends with the shortest run, or it would jump wherever one drops out.
        places = np.unique(np.concatenate([x for x, _ in curves]))
        mean = np.mean([np.interp(places, x, y, np.nan, np.nan) for x, y in curves], axis=0)
        axes.plot(places, mean, dashes, color=colour, linewidth=2, marker="o" if len(places) < 4 else "")
    axes.set_xlabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.grid(color="0.92")


def _draw_bars(axes: Axes, groups: Sequence[Group], metric: str) -> None:
    """For a metric that was measured only once."""
    for index, group in enumerate(groups):
        if values := group.values(metric):
            bars = axes.bar(index, np.mean(values), 0.6, color=COLOURS[index % len(COLOURS)], alpha=0.85)
            axes.bar_label(bars, fmt="%.4g", padding=2)
    axes.set(xticks=[], xlim=(-0.8, len(groups) - 0.2), xlabel="mean over seeds", ymargin=0.1)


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
