"""The pictures of charts and of studies, as PNG files."""

import math
import warnings
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from rlkit_data.system.wording import counted
from rlkit_trainers.runs.curves import to_png

if TYPE_CHECKING:
    import polars as pl

    from rlkit_trainers.charts.fitted.monitoring import Monitoring

_MOST_POINTS = 4000  # Of a line. A longer one shows the highest of each stretch.
_MOST_BARS = 8


def _plain(text: str, most: int = 40) -> str:
    """Users' text, which must neither be read as mathematics nor crowd the picture."""
    shown = "".join(char if char.isprintable() else " " for char in text)
    return (shown if len(shown) <= most else shown[: most - 1] + "…").replace("$", r"\$")


def _render(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A name in a script that the font lacks shows as boxes.
        return to_png(figure)


def draw_chart(monitoring: "Monitoring", title: str) -> bytes:
    """Each statistic over time with its limit and its alarms; and the variables that drove most alarms."""
    statistics, alarms = monitoring.statistics, monitoring.alarms
    drivers = Counter(name for alarm in alarms for name in list(alarm.variables)[:1]).most_common(_MOST_BARS)
    heights = [2.0] * len(statistics) + [0.5 + 0.2 * len(drivers)] * bool(drivers)
    figure = Figure(figsize=(10, sum(heights) + 1), layout="constrained")
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    first = f", the first at row {alarms[0].row:,}" if alarms else ""
    figure.suptitle(
        f"{_plain(title)}: {counted(len(alarms), 'alarm')} in {counted(monitoring.num_rows, 'row')}{first}"
    )
    for axes, (name, values) in zip(panels, statistics.items(), strict=False):
        limit = monitoring.chart.control_limits[name]
        starts = np.arange(0, len(values), len(values) // _MOST_POINTS + 1)
        axes.plot(starts, np.fmax.reduceat(values, starts) if len(values) else [], linewidth=0.8)
        axes.axhline(limit, color="grey", linestyle="--", linewidth=1, label="limit")
        own = np.array([(alarm.row, alarm.value) for alarm in alarms if alarm.statistic == name]).reshape(
            -1, 2
        )
        axes.plot(*own.T, "o", color="tab:red", markersize=3.5, label="alarm")
        axes.set(
            ylabel=f"forest, {name}" if name.startswith("window") else name, xlim=(0, max(len(values), 1))
        )
        if (values > 10 * limit).any():
            axes.set_yscale("symlog", linthresh=limit)
            axes.set_ylim(bottom=0)
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    panels[len(statistics) - 1].set_xlabel("row")
    if drivers:
        panels[-1].barh(range(len(drivers)), [count for _, count in drivers], color="tab:red")
        panels[-1].set_yticks(range(len(drivers)), [_plain(name, 24) for name, _ in drivers])
        panels[-1].set(xlabel="alarms that the variable drove most", ylim=(len(drivers) - 0.5, -0.5))
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return _render(figure)


def _styles(charts: list[str]) -> dict[str, dict[str, Any]]:
    """Fixed windows are grey, classical charts black, and charts that choose are in colour."""
    windows = [chart for chart in charts if chart.startswith("window ")]
    styles: dict[str, dict[str, Any]] = {"MEWMA": {"color": "black", "linestyle": "--"}}
    styles |= {"T2": {"color": "black", "linestyle": ":"}}
    styles |= {name: {"color": str(0.8 - 0.45 * place / len(windows))} for place, name in enumerate(windows)}
    others = [chart for chart in charts if chart not in styles]
    return styles | {name: {"color": f"C{n}", "marker": ".s"[n // 10 % 2]} for n, name in enumerate(others)}


def draw_run_lengths(arl1: "pl.DataFrame") -> bytes:
    """ARL against the shift's length, for each scenario and state, with bars of one standard error."""
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    charts = arl1["chart"].unique(maintain_order=True).to_list()
    styles = _styles(charts)
    for row, state in zip(panels, ("zero", "steady"), strict=True):
        for axes, scenario in zip(row, ("I", "II"), strict=True):
            for chart in charts:
                cells = arl1.filter(fault=scenario, state=state, chart=chart)
                lengths = cells["size"].sqrt()
                axes.errorbar(
                    lengths, cells["arl"], cells["standard_error"], label=_plain(chart), **styles[chart]
                )
            axes.set(title=f"scenario {scenario}, {state} state", yscale="log")
            axes.set_yticks([2, 5, 10, 20, 50, 100, 200])
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.25)
    figure.supxlabel("length of the mean shift, in standard deviations")
    figure.supylabel("mean rows to the alarm (ARL1)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return _render(figure)


def draw_choices(choices: "pl.DataFrame") -> bytes:
    """For each chart, the share of runs that test each statistic, before a fault and after it."""
    charts, names = (choices[key].unique(maintain_order=True).to_list() for key in ("chart", "statistic"))
    columns = min(3, len(charts))
    figure = Figure(
        figsize=(3.4 * columns + 1.3, 2.4 * math.ceil(len(charts) / columns) + 0.6), layout="constrained"
    )
    handles: dict[str, Any] = {}
    for place, chart in enumerate(charts, start=1):
        axes = figure.add_subplot(
            math.ceil(len(charts) / columns), columns, place, title=_plain(chart), ylim=(0, 1)
        )
        parts = choices.filter(chart=chart).partition_by("statistic")
        labels, times = [part["statistic"][0] for part in parts], parts[0]["rows_since_fault"]
        colours = [f"C{names.index(label)}" for label in labels]
        areas = axes.stackplot(times, *(part["share"] for part in parts), colors=colours)
        handles |= dict(zip(labels, areas, strict=True))
        axes.axvline(0.5, color="black", linewidth=1)
        axes.margins(x=0)
    figure.supxlabel("rows since the mean shifted", fontsize="medium")
    figure.supylabel("share of runs that test it", fontsize="medium")
    figure.legend(handles.values(), handles.keys(), loc="outside right center", frameon=False)
    return _render(figure)
