"""Fit a chart to a file of in-control rows, and watch another one row at a time, like a live feed.

python examples/chart_monitor.py REFERENCE.csv STREAM.csv
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from rlkit_data.delimited import open_table
from rlkit_trainers import load_chart
from rlkit_trainers.charts import fit_chart


def make_files(folder: Path) -> tuple[Path, Path]:
    """A process of three sensors. In the stream, the flow sensor sticks at row 40, as `fault` tells."""
    random, names = np.random.default_rng(0), ["temperature", "pressure", "flow"]
    reference, stream = (random.normal([80, 2, 15], [1.5, 0.1, 2], (rows, 3)) for rows in (4000, 70))
    stream[40:, 2] = stream[39, 2]
    pl.DataFrame(reference, names).write_csv(folder / "reference.csv")
    pl.DataFrame(stream, names).with_columns(fault=np.arange(70) >= 40).write_csv(folder / "stream.csv")
    return folder / "reference.csv", folder / "stream.csv"


def watch(reference: Path, stream: Path, run: Path, runs: int | None) -> None:
    fit_chart(reference, run, arl0=200, runs=runs)
    chart = load_chart(run)
    for row in open_table(stream).read().iter_rows(named=True):
        if alarm := chart.update(row):
            print(f"row {alarm.row}: {alarm.statistic} alarms; look at {', '.join(alarm.variables)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="*", help="the reference and the stream")
    parser.add_argument(
        "--quick", action="store_true", help="calibrate briefly; without files, on some made here"
    )
    options = parser.parse_args()
    if len(options.files) != 2 and (options.files or not options.quick):
        parser.error("Give a reference and a stream, or --quick.")
    with tempfile.TemporaryDirectory() as folder:
        reference, stream = options.files or make_files(Path(folder))
        watch(reference, stream, Path(folder, "chart"), 20 if options.quick else None)


if __name__ == "__main__":
    main()
