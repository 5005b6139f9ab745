"""The picture of what a chart found: the measurements at fault against their normal band, over time."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rlkit_data.system.wording import counted
from rlkit_trainers.charts.fitted.parameters import ChartParameters
from rlkit_trainers.charts.fitted.reading.labels import stretches
from rlkit_trainers.charts.fitted.reading.variables import stamp
from rlkit_trainers.charts.fitted.watching.monitoring import Monitoring
from rlkit_trainers.charts.fitted.watching.trace import Points
from rlkit_trainers.charts.pictures.rendering import plain, render

BAND = 3  # standard deviations
_MOST_PANELS, _FEWEST_PANELS = 5, 2
_LEAST_BLAME = 0.1  # Of the most. A chance alarm earns no panel beside a long incident.
_NORMAL: dict[str, Any] = {"color": "tab:green", "alpha": 0.18, "linewidth": 0}
_OWN: dict[str, Any] = {"color": "tab:red", "alpha": 0.22, "linewidth": 1}
_OTHER: dict[str, Any] = {"color": "grey", "alpha": 0.15, "linewidth": 1}
_KNOWN: dict[str, Any] = {"color": "black", "linewidth": 0.5}


def draw_chart(monitoring: Monitoring, title: str) -> bytes:
    """The variables at fault against their normal band, with incidents shaded; and the chart's statistics."""
    points, incidents, chart = monitoring.points(), monitoring.incidents, monitoring.chart
    columns = _columns(monitoring, points)
    heights = [1.7] * len(columns) + [1.3]
    figure = Figure(figsize=(11, sum(heights) + 1.3), layout="constrained")
    panels = figure.subplots(len(heights), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    found = f"{counted(len(incidents), 'incident')} in {counted(monitoring.num_rows, 'row')}"
    figure.suptitle(f"{plain(title)}: {found}")
    if not len(points.rows):
        return render(figure)
    place = _time_axis(panels[-1], points, chart.variables.time)
    for axes, column in zip(panels, columns, strict=False):
        _draw_variable(axes, chart, column, points, place(points.rows))
        owner = chart.variables.owners[column]
        for style, own in ((_OWN, True), (_OTHER, False)):
            spans = [(one.start, one.end) for one in incidents if (owner in one.variables) == own]
            _shade(axes, place(spans), 1, style)
    _draw_statistics(panels[-1], monitoring, points.rows, place(points.rows))
    keys = {"normal band": _NORMAL, "incident of this variable": _OWN, "other incident": _OTHER}
    if monitoring.faulty is not None:
        keys["labelled fault"] = _KNOWN
        for axes in panels:
            _shade(axes, place(monitoring.first_row + stretches(monitoring.faulty) - [0, 1]), 0.04, _KNOWN)
    handles = [Line2D([], [], label="measured"), *(Patch(label=key, **style) for key, style in keys.items())]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.align_ylabels()
    panels[0].margins(x=0.005)
    return render(figure)


def _columns(monitoring: Monitoring, points: Points) -> list[int]:
    """Of the variables that drove most alarms; and, while there are few, of those that stray furthest."""
    owners, blame = monitoring.chart.variables.owners, Counter[str]()
    for incident in monitoring.incidents:
        blame.update({name: weight * incident.alarms**0.5 for name, weight in incident.variables.items()})
    away = np.fmax(points.highest - points.levels, points.levels - points.lowest) / _scatter(monitoring.chart)
    straying = np.argsort(-np.nan_to_num(away).max(axis=0, initial=0), kind="stable")
    worst: dict[str, int] = {}  # A category has several columns.
    for column in straying.tolist():
        worst.setdefault(owners[column], column)
    names = dict.fromkeys([*(name for name, _ in blame.most_common()), *worst])
    blamed = sum(weight >= _LEAST_BLAME * max(blame.values()) for weight in blame.values())
    return [worst[name] for name in names][: np.clip(blamed, _FEWEST_PANELS, _MOST_PANELS)]


def _scatter(chart: ChartParameters) -> np.ndarray:
    return chart.drift.scatter if chart.drift else np.ones(len(chart.variables.owners))


def _draw_variable(axes: Axes, chart: ChartParameters, column: int, points: Points, x: np.ndarray) -> None:
    """In its own units. A stretch of several rows shows as a stroke from its lowest value to its highest."""
    centre, scale, owners = (
        chart.forecast.centre[column],
        chart.forecast.scale[column],
        chart.variables.owners,
    )
    level, reach = points.levels[:, column].astype(float), BAND * _scatter(chart)[column]
    axes.fill_between(x, centre + scale * (level - reach), centre + scale * (level + reach), **_NORMAL)
    extremes = np.column_stack([points.lowest[:, column], points.highest[:, column]]).astype(float)
    present = ~np.isnan(extremes[:, 0])
    axes.plot(np.repeat(x[present], 2), centre + scale * extremes[present].ravel(), linewidth=0.7)
    name = owners[column]
    if levels := chart.variables.levels[name]:
        word = [*levels, "a new word"][column - owners.index(name)]
        axes.set_yticks([0, 1], ["other", plain(word, 12)])
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_ylabel(plain(name, 22))


def _draw_statistics(axes: Axes, monitoring: Monitoring, rows: np.ndarray, x: np.ndarray) -> None:
    chart = monitoring.chart
    spreads = dict(zip(chart.detector.design.names, chart.limits.spreads, strict=True))
    for colour, (name, values) in enumerate(monitoring.statistics.items(), start=4):
        highest = np.fmax.reduceat(values, rows - monitoring.first_row)
        label = f"forest, {name}" if name.startswith("window") else name
        excess = (highest - chart.control_limits[name]) / spreads.get(name, 1)
        axes.plot(x, excess, color=f"C{colour}", linewidth=0.6, label=label)
    axes.axhline(0, color="black", linestyle="--", linewidth=0.8)
    axes.set_yscale("symlog", linthresh=10)
    axes.set_ylim(-10, max(10, axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylabel("past the limit")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=5, frameon=False, fontsize="small")


def _shade(axes: Axes, spans: np.ndarray, height: float, style: dict[str, Any]) -> None:
    bars = [(start, end - start) for start, end in spans.reshape(-1, 2)]
    axes.broken_barh(bars, (0, height), transform=axes.get_xaxis_transform(), **style)


def _time_axis(axes: Axes, points: Points, name: str | None) -> Callable[[Any], np.ndarray]:
    """Labels the axis, and returns the map from rows to places on it.

    Rising numbers and ISO dates are drawn to scale. Any other date could be misread, so there the rows are
    spaced evenly, and ticks show their times as written.
    """
    stamps = [stamp(cell) for cell in points.times]
    known = [(row, text) for row, text in zip(points.rows, stamps, strict=True) if text]
    rows = np.array([row for row, _ in known])
    axes.set_xlabel(plain(name) if name and known else "row")
    for read in (float, _date) if len(known) > 1 else ():
        try:
            places = np.array([read(text) for _, text in known])
        except ValueError:
            continue
        if (np.diff(places) >= 0).all() and places[-1] > places[0]:
            if read is _date:
                axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())
                axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            break
    else:
        if known:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            nearest = FuncFormatter(lambda x, _: plain(known[np.abs(rows - x).argmin()][1], 25))
            axes.xaxis.set_major_formatter(nearest)
        return np.asarray
    return lambda at: np.asarray(np.interp(at, rows, places))


def _date(text: str) -> float:
    """By the clock that it was written in."""
    return float(dates.date2num(datetime.fromisoformat(text).replace(tzinfo=None)))
