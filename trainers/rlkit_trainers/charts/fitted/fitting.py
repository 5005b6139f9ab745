"""`fit_chart`: a calibrated chart from in-control rows alone."""

import math
import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.errors import SettingError
from rlkit_data.system.seeding import derive_key
from rlkit_data.system.wording import counted
from rlkit_trainers.charts.fitted.chart import Chart
from rlkit_trainers.charts.fitted.dependence import Forecast, lag_one, memory, shuffled_blocks
from rlkit_trainers.charts.fitted.reference import check_enough, read_reference, set_wild_rows_aside
from rlkit_trainers.charts.fitted.sources import Source, open_source
from rlkit_trainers.charts.fitted.variables import Variables
from rlkit_trainers.charts.policies import load_rule, policy_design
from rlkit_trainers.charts.rules import Highest, Rule, Runs
from rlkit_trainers.charts.run_lengths import MAX_STREAM, Limits, Stream, stream_length
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import CHARTS, MAX_REFERENCE_ROWS, Design, check_arl0
from rlkit_trainers.charts.statistics.classical import Whitening
from rlkit_trainers.charts.statistics.detector import Detector
from rlkit_trainers.config import check_choice, check_range

ENOUGH_RUNS = 10  # False alarms that the calibrating rows should have room for.
# Of the false alarms: the forest's, MEWMA's and T2's. T2 has few, as its limit rests on a few extreme rows.
SHARES = {"combined": (0.45, 0.4, 0.15), "forest": (1, 0, 0), "mewma": (0, 1, 0), "t2": (0, 0, 1)}


class ReferenceWarning(UserWarning):
    """The reference is too short or autocorrelated for its ARL0, has wild values, or was read by a guess."""


def fit_chart(
    reference: Any,
    output: Location | None = None,
    *,
    arl0: float = 200,
    chart: str = "combined",
    design: Design | None = None,
    policy: Location | None = None,
    ignore: Collection[str] = (),
    runs: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Chart:
    """Fit a chart whose mean run length to a false alarm is `arl0`, and save it if given a folder.

    Args:
        reference: in-control rows in their order of time: a file, a data frame, a mapping or an array.
        chart: combined, forest, mewma or t2.
        design: by default a balanced forest on a window of 15 rows, or what `policy` learnt from.
        policy: a folder that `train` wrote. It then chooses the statistic to test.
        ignore: columns that are not to be watched.
        runs: resampled in-control runs to calibrate on. By default 300, and fewer where they are slow.
        encoding, decimal: of a file, as for `rlkit_data.delimited.open_table`.
    """
    check_arl0(arl0)
    design = _design(chart, design, policy)
    if output is not None:
        ChartFolder(output, "chart").check_replaceable(overwrite)
    source = open_source(reference, encoding, decimal)
    variables, rows, notes = read_reference(source, ignore)
    cautions = [*source.warnings, *set_wild_rows_aside(source, variables, rows)]
    forecast = Forecast.fit(rows)
    standard = forecast.standardise(rows)
    errors = forecast.errors(standard, np.full((forecast.order, rows.shape[1]), np.nan))
    errors = errors[~np.isnan(errors).all(axis=1)]
    check_enough(source, len(errors))

    # The reference set takes the start of each tenth of the rows, so that both parts span the whole time.
    size, place = min(MAX_REFERENCE_ROWS, len(errors) // 2), np.arange(len(errors))
    in_reference = np.isin(place, (place * 10 % len(errors)).argsort(kind="stable")[:size])
    detector = Detector(_completed(errors[in_reference]), design, workers)
    pool = detector.whitening.fill(errors[~in_reference])

    lag, short = memory(errors), len(pool) < ENOUGH_RUNS * arl0
    block = (
        max(min(5 * max(lag, forecast.order), len(pool) // 10), 5) if lag or short or forecast.order else 1
    )
    runs = _default_runs(arl0, design, rows.shape[1]) if runs is None else runs
    check_range("runs", runs, 10, int(MAX_STREAM / arl0))
    order = shuffled_blocks(
        len(pool), block, stream_length(runs, arl0), np.random.default_rng(derive_key(seed))
    )
    stream = Stream.watch(detector, pool, order, derive_key("fit", seed), "calibrate")
    rule = None if policy is None else load_rule(policy, design, rows.shape[1])
    limits, rule, threshold = _calibrate(detector, stream, arl0, chart, rule)

    if short:
        cautions.append(
            f"{source.label} is too short for an ARL0 of {arl0:g}: {len(pool):,} rows calibrate, so the true "
            f"ARL0 may be far off. They were resampled in blocks of {block}. Give at least "
            f"{math.ceil(ENOUGH_RUNS * arl0) + MAX_REFERENCE_ROWS:,} rows, or ask for a lower ARL0."
        )
    if lag or forecast.order:
        cautions.append(_autocorrelation_warning(source, variables, standard, forecast, block))
    report = {
        "chart": "policy" if policy else chart,
        "arl0": arl0,
        "rows": source.num_rows,
        "reference_rows": size,
        "calibration_rows": len(pool),
        "block": block,
        "notes": [*source.notes, *notes],
        "warnings": [text.replace(source.label, Path(source.label).name) for text in cautions],
    }
    origin = None if policy is None else Path(policy).expanduser()
    fitted = Chart(variables, forecast, detector, limits, rule, threshold, seed, report, origin)
    for caution in cautions:
        warnings.warn(caution, ReferenceWarning, stacklevel=2)
    if output is not None:
        fitted.save(output, overwrite=overwrite)
    return fitted


def default_design(policy: Location | None) -> Design:
    return Design(windows=(15,)) if policy is None else policy_design(policy)


def _design(chart: str, design: Design | None, policy: Location | None) -> Design:
    check_choice("chart", chart, CHARTS)
    if policy is not None and chart != "combined":
        raise SettingError(
            f"A policy chooses among the statistics that it learnt from. Leave out the chart {chart}."
        )
    design = design or default_design(policy)
    if SHARES[chart][0] and not design.windows:
        raise SettingError(f"The {chart} chart needs a window.")
    return design if SHARES[chart][0] else replace(design, windows=())


def _default_runs(arl0: float, design: Design, width: int) -> int:
    if not design.windows:
        return min(1000, int(MAX_STREAM / 4 / arl0))
    return round(max(50, 300 * min(1, 500 / arl0) * min(1, 20 / width) ** 0.25))


def _completed(rows: np.ndarray) -> np.ndarray:
    filled = np.nan_to_num(rows)
    for _ in range(3 if np.isnan(rows).any() else 0):
        filled = Whitening.estimate(filled).fill(rows)
    return filled


def _calibrate(
    detector: Detector, stream: Stream, arl0: float, chart: str, policy: Rule | None
) -> tuple[Limits, Rule, float]:
    """Each statistic's own limit, the rule, and its threshold."""
    statistics, windows = stream.statistics(detector), len(detector.design.windows)
    forest, *classical = SHARES[chart]
    shares = np.array([forest / max(windows, 1)] * windows + classical)
    rule = policy or Highest(tuple(np.flatnonzero(shares).tolist()))
    targets = np.full(len(shares), arl0) if policy else arl0 / np.where(shares > 0, shares, 1)
    limits = Limits.find(statistics, targets)
    if targets[-1] > len(stream.pool) and policy is None:
        # T2's limit lies past every row that there is. Its tail is taken for a Pareto's, by Hill's estimate,
        # and the false alarms that resampling cannot show are set aside for it.
        highest = np.sort(np.square(detector.whitening(stream.pool)).sum(axis=1))[
            -10 - len(stream.pool) // 100 :
        ]
        tail = np.log(np.maximum(highest[1:], 1e-9) / max(highest[0], 1e-9)).mean()
        limits.limits[-1] *= (targets[-1] / len(stream.pool)) ** tail
        if shares[-1] == 1:
            return limits, rule, 0
        arl0 /= 1 - shares[-1]
    return (
        limits,
        rule,
        rule.calibrate(Runs(limits.excess(statistics), stream.pool, stream.order[stream.pieces]), arl0),
    )


def _autocorrelation_warning(
    source: Source, variables: Variables, standard: np.ndarray, forecast: Forecast, block: int
) -> str:
    found = lag_one(standard)
    worst = int(np.abs(found).argmax())
    watched = f"watches the errors of a forecast from the last {counted(forecast.order, 'row')}, and "
    return (
        f"{source.label} is autocorrelated (at lag 1, up to {found[worst]:.2f} in "
        f"{variables.owners[worst]!r}). The chart {watched if forecast.order else ''}was calibrated in "
        f"blocks of {block} rows. Its true ARL0 is less certain than with independent rows."
    )
