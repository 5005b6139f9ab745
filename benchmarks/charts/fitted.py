"""The true ARL0 of the default chart, fitted from 5,000 rows of each kind of process; and its peak memory.

python -m benchmarks.charts.fitted
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import polars as pl

from benchmarks.charts.processes import PROCESSES
from benchmarks.reporting import row, table
from rlkit_trainers.charts import ReferenceWarning, fit_chart


def peak_megabytes(rows, width):
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/reference.csv", "wb") as file:  # noqa: PTH123
            for part in range(rows // 50_000):
                values = np.random.default_rng(part).standard_normal((50_000, width))
                pl.DataFrame(values).write_csv(file, include_header=part == 0, float_precision=4)
        command = [sys.executable, "-m", "rlkit_data", "chart", "fit", "reference.csv", "-o", "chart"]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000, help="fresh in-control rows for each process")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--memory", action="store_true", help="measure only the memory")
    options = parser.parse_args()
    if options.memory:
        print(f"1,000,000 rows of 50 columns: {peak_megabytes(1_000_000, 50):.0f} MB at the peak")
        return
    warnings.simplefilter("ignore", ReferenceWarning)
    table("process, variables", "true ARL0", "warned")
    for seed, (name, make) in enumerate(PROCESSES.items()):
        random = np.random.default_rng(seed)
        chart = fit_chart(make(5000, random), workers=options.workers)
        lengths = np.diff([-1] + [alarm.row for alarm in chart.monitor(make(options.rows, random)).alarms])
        error = lengths.std(ddof=1) / len(lengths) ** 0.5
        row(name, f"{lengths.mean():.0f} ({error:.0f})", "yes" if chart.report["warnings"] else "no")


if __name__ == "__main__":
    main()
