"""`learn_chart`: resample a reference, inject faults, log, learn a policy, and keep it if it wins."""

import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.errors import FormatError, SettingError
from rlkit_data.system.atomic import atomic_output
from rlkit_trainers.charts.fitted.chart import Chart
from rlkit_trainers.charts.fitted.fitting import Fitting
from rlkit_trainers.charts.fitted.promise import TOLERANCE
from rlkit_trainers.charts.fitted.reading.labels import open_labels
from rlkit_trainers.charts.fitted.reading.sources import Source, open_source
from rlkit_trainers.charts.fitted.reference import Reference, read_reference, recorded_faults
from rlkit_trainers.charts.run_lengths import Limits
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import REWARDS, Design, check_arl0
from rlkit_trainers.charts.statistics.detector import Detector
from rlkit_trainers.charts.study.learners.mixing import SETTLED, mix
from rlkit_trainers.charts.study.log import IN_CONTROL_EVERY, Scenario, read_log, write_log
from rlkit_trainers.charts.study.plant.contest import Contest, Entrant, fixed_charts
from rlkit_trainers.charts.study.plant.faults import Plant, replay

POLICY, LOG = "learnt policy", "log.rlkit"
MAX_WIDTH = 500  # variables. A log holds every row, and is read whole.
_CALM_ROWS, _FAULTY_ROWS = 400, 60  # Of an episode of the log.


def learn_chart(
    reference: Any,
    output: Location | None = None,
    *,
    faults: Sequence[Any] = (),
    arl0: float = 200,
    design: Design | None = None,
    ignore: Collection[str] = (),
    runs: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    labels: str | None = None,
    normal: str | None = None,
    drift: bool = True,
) -> Chart:
    """Like `fit_chart`, with a policy learnt for this process; or with a fixed chart, if one does better.

    `report["learning"]` tells which was kept and why, and the folder also gets the dataset `log.rlkit`.

    Args:
        faults: tables of recorded faults, to learn from beside those that `labels` marks in the reference.
            With `labels`, each needs that column too. Without, all its rows are one fault.
        design: by default forests on windows of 5, 10 and 15 rows.
        runs: to calibrate on. The sizes of the log and of the check follow it.
    """
    check_arl0(arl0)
    design = design or Design()
    if not design.windows:
        raise SettingError("Learning needs at least one window.")
    if output is not None:
        ChartFolder(output, "chart").check_replaceable(overwrite)
    source = open_source(reference, encoding, decimal)
    read = read_reference(source, ignore, open_labels(source, labels, normal))
    if len(read.numeric) > MAX_WIDTH:
        raise FormatError(
            f"{source.label} has {len(read.numeric):,} variables, and learning takes at most {MAX_WIDTH}. "
            "Leave some out with --ignore, or fit without --learn."
        )
    recorded = list(read.faults)
    for table in faults:
        recorded += _read_faults(open_source(table, encoding, decimal), read, labels, normal)
    fitting = Fitting(read, arl0, drift, runs, seed, workers)
    with tempfile.TemporaryDirectory() as scratch:
        winner, learning = _learn(fitting, design, recorded, Path(scratch, LOG))
        fitted = fitting.fit(winner.design, winner.chart)
        fitted.report["learning"] = learning
        if output is not None:
            with atomic_output(output, overwrite=overwrite) as draft:
                fitted.save(draft)
                shutil.move(Path(scratch, LOG), draft / LOG)
    return fitted


def _read_faults(
    source: Source, reference: Reference, column: str | None, normal: str | None
) -> list[tuple[np.ndarray, int]]:
    labels = open_labels(source, column, normal)
    parts = list(reference.variables.read(source, labels.name if labels else None)[0])
    faulty = [
        labels.faulty(part.labels) if labels and part.labels is not None else np.ones(len(part.rows), bool)
        for part in parts
    ]
    reference.notes.extend([*source.warnings, *(labels.conclude() if labels else ())])
    if not any(marked.any() for marked in faulty):
        raise FormatError(f"{source.label} has no faulty row. Give --faults a file with one.")
    return recorded_faults(np.concatenate([part.rows for part in parts]), np.concatenate(faulty))


def _learn(
    fitting: Fitting, design: Design, recorded: list[tuple[np.ndarray, int]], log: Path
) -> tuple[Entrant, dict[str, Any]]:
    """The best chart, and a report. Only the earlier rows take part, as the later will test its promise."""
    baseline, arl0, seed, runs = fitting.earlier, fitting.arl0, fitting.seed, fitting.runs_of(design)
    if not np.ptp(baseline.reference, axis=0).any():
        raise FormatError(
            f"{fitting.reference.label}: no variable changes in the earlier rows, which a policy learns "
            "from. Leave out the rows in which the process stands still."
        )
    detector = Detector(baseline.reference, design, fitting.workers)
    stream = baseline.stream(detector, arl0, runs, seed, "limits")
    statistics = stream.statistics(detector)
    limits = Limits.find(statistics, arl0)

    # Every other recording is kept for the check, where there are two or more.
    recordings = [errors for fault in recorded if len(errors := replay(baseline, *fault))]
    plant_with = partial(Plant, baseline, detector, baseline.block(arl0), fitting.reference.numeric)
    process = {"kind": "resampled", "variables": baseline.errors.shape[1]}
    settings = {"arl0": float(arl0), "process": process, "reward": REWARDS[0], "log_seed": seed}
    settings["design"] = asdict(design) | {"windows": list(design.windows)}
    draw = partial(_scenario, plant_with(recordings[::2]))
    dataset = write_log(log, detector, limits, settings, 2 * max(runs, 2 * IN_CONTROL_EVERY), draw)
    policy = mix(read_log(dataset))

    entrants = {POLICY: Entrant(limits, policy, design, policy)} | fixed_charts(
        design, statistics, limits, arl0
    )
    fresh = baseline.stream(detector, arl0, max(runs // 2, 50), seed + 1, "check in control")
    results = Contest(detector, entrants, stream, arl0).results(
        fresh, plant_with(recordings[1::2] or recordings), max(runs // 3, 10), seed
    )
    kept, verdict = judge(results, arl0)
    report = {"kept": kept, "verdict": verdict, "episodes": len(dataset), "recorded_faults": len(recordings)}
    if len(recordings) == 1:
        report["verdict"] = f"{verdict} The one recorded fault served both to learn and to check."
    return entrants[kept], report | {"charts": results}


def judge(results: dict[str, dict[str, Any]], arl0: float) -> tuple[str, str]:
    """The chart to keep, and why. The policy must be faster than every other, and not by false alarms."""
    rival = min((name for name in results if name != POLICY), key=lambda name: results[name]["mean"])
    ours, theirs = results[POLICY], results[rival]["mean"]
    if ours["arl0"] < arl0 / TOLERANCE:
        return rival, f"Kept the fixed chart '{rival}', as the policy's ARL0 was only {ours['arl0']:.0f}."
    if ours["mean"] >= theirs:
        return rival, (
            f"Kept the fixed chart '{rival}': it finds faults in {theirs:.1f} rows on average, and the "
            f"policy takes {ours['mean']:.1f}."
        )
    return POLICY, (
        f"Kept the {POLICY}: it finds faults in {ours['mean']:.1f} rows on average, and the best fixed "
        f"chart, '{rival}', takes {theirs:.1f}."
    )


def _scenario(plant: Plant, number: int, random: np.random.Generator) -> Scenario:
    """Every fault comes to a chart that is already running."""
    if number % IN_CONTROL_EVERY == 0:
        return Scenario(plant.normal(_CALM_ROWS, random)[None], _CALM_ROWS, "none", 0)
    lead, shares = int(random.integers(SETTLED, 2 * SETTLED)), plant.shares
    rows, kind = (
        plant.normal(lead + _FAULTY_ROWS, random),
        str(random.choice(list(shares), p=list(shares.values()))),
    )
    size = plant.spoil(rows[lead:], kind, random)
    return Scenario(rows[None], lead, kind, size)
