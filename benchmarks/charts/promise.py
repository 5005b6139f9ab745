"""Whether `chart fit` keeps its promise or warns, and what it still finds when fitted to few rows.

    python -m benchmarks.charts.promise
    python -m benchmarks.charts.promise --short

Each chart is fitted to the first rows of a process, for an ARL0 of 200, and follows the rows after them.
"""

import argparse
import warnings

import numpy as np

from benchmarks.charts.processes import STABLE, UNSTABLE, pump
from benchmarks.reporting import row, table
from rlkit_trainers.charts import Design, ReferenceWarning, fit_chart

ARL0, FACTOR = 200, 1.5
SHORT_ROWS, ONSET, WITHIN = 400, 170, 60


def promises(options, fit):
    table("process, variables", "true ARL0 where not warned", "warned", "broken silently")
    for processes, fresh in ((STABLE, 30_000), (UNSTABLE, 12_000)):
        for number, (name, make) in enumerate(processes.items()):
            if options.only not in name:
                continue
            kept = []
            for seed in options.seeds:
                rows = make(options.rows + fresh, np.random.default_rng([seed, number]))
                chart = fit(rows[: options.rows])
                if chart.report["supported"]:
                    kept.append(fresh / max(len(chart.monitor(rows[options.rows :]).alarms), 1))
            broken = sum(not ARL0 / FACTOR <= true <= ARL0 * FACTOR for true in kept)
            seen = ", ".join(f"{true:.0f}" for true in sorted(kept))
            row(name, seen or "-", len(options.seeds) - len(kept), broken)


def spoilt(rows, kind, size, variable):
    """With a fault from ONSET on. A size is in standard deviations of the 60 rows before it."""
    rows, before = rows.copy(), rows[ONSET - WITHIN : ONSET, variable]
    after = rows[ONSET:, variable]
    if kind == "step":
        after += size * before.std()
    elif kind == "ramp":
        after += size * before.std() * np.arange(1, len(after) + 1) / WITHIN
    elif kind == "spread":
        after[:] = after.mean() + size * (after - after.mean())
    elif kind == "stuck":
        after[:] = before[-1]
    return rows


def short_references(options, fit):
    faults = [("none", 0), ("step", 2), ("step", 3), ("step", 5), ("ramp", 5), ("spread", 3), ("stuck", 0)]
    table(
        "chart", "an alarm", "true ARL0, median", *(f"{kind} {size or ''}".strip() for kind, size in faults)
    )
    for name, drift in (("default", True), ("--no-drift", False)):
        true, found = [], {fault: [] for fault in faults}
        for seed in options.seeds:
            rows = pump(SHORT_ROWS + 2000, np.random.default_rng(seed))
            chart, later = fit(rows[:SHORT_ROWS], drift=drift), rows[SHORT_ROWS:]
            true.append(len(later) / max(len(chart.monitor(later).alarms), 1))
            for fault in faults:
                for variable in range(rows.shape[1]):
                    alarms = chart.monitor(spoilt(later[: ONSET + WITHIN], *fault, variable)).alarms
                    leading = [next(iter(one.variables)) for one in alarms if one.row >= ONSET]
                    found[fault].append((bool(leading), f"column_{variable + 1}" in leading))
        shares = np.array([np.mean(each, axis=0) for each in found.values()]).T
        for which, each in zip(("of any kind", "led by that variable"), shares, strict=True):
            row(name, which, f"{np.median(true):.0f}", *(f"{share:.0%}" for share in each))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help=f"fit to {SHORT_ROWS} rows of a warming pump")
    parser.add_argument("--rows", type=int, default=5000, help="of each reference")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5, 10))
    parser.add_argument("--only", default="", help="the processes with this in their name")
    parser.add_argument("--trees", type=int, default=Design.trees)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ReferenceWarning)

    def fit(rows, **settings):
        design = Design((15,), trees=options.trees)
        return fit_chart(rows, design=design, runs=options.runs, workers=options.workers, **settings)

    (short_references if options.short else promises)(options, fit)


if __name__ == "__main__":
    main()
