"""The pictures of a study."""

import math
from typing import TYPE_CHECKING, Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from rlkit_trainers.charts.pictures.rendering import plain, render

if TYPE_CHECKING:
    import polars as pl

_COLOURS = [colormaps["tab20"](place) for place in (*range(0, 20, 2), *range(1, 20, 2))]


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
                    lengths, cells["arl"], cells["standard_error"], label=plain(chart), **styles[chart]
                )
            axes.set(title=f"scenario {scenario}, {state} state", yscale="log")
            axes.set_yticks([2, 5, 10, 20, 50, 100, 200])
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.25)
    figure.supxlabel("length of the mean shift, in standard deviations")
    figure.supylabel("mean rows to the alarm (ARL1)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return render(figure)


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
            math.ceil(len(charts) / columns), columns, place, title=plain(chart), ylim=(0, 1)
        )
        parts = choices.filter(chart=chart).partition_by("statistic")
        labels, times = [part["statistic"][0] for part in parts], parts[0]["rows_since_fault"]
        colours = [_COLOURS[names.index(label)] for label in labels]
        areas = axes.stackplot(times, *(part["share"] for part in parts), colors=colours)
        handles |= dict(zip(labels, areas, strict=True))
        axes.axvline(0.5, color="black", linewidth=1)
        axes.margins(x=0)
    figure.supxlabel("rows since the mean shifted", fontsize="medium")
    figure.supylabel("share of runs that test it", fontsize="medium")
    figure.legend(handles.values(), handles.keys(), loc="outside right center", frameon=False)
    return render(figure)
