"""Fit a chart to the Tennessee Eastman plant's normal run, and report each fault's delay and false alarms.

    python examples/tennessee_eastman.py FOLDER

FOLDER holds d00_te.dat and fault files such as d01_te.dat, simulated by Braatz's group at the University of
Illinois: github.com/camaramm/tennessee-eastman-profBraatz. With --quick, it makes small files instead.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from rlkit_trainers.charts import draw_chart, fit_chart

ONSET = 160  # The first faulty row of a fault file, counting from 0.


def make_files(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name, rows, shift in (("d00_te.dat", 960, 0), ("d01_te.dat", 200, 6)):
        values = lfilter([1], [1, -0.6], random.standard_normal((rows, 6)), axis=0)
        values[ONSET:, 2] += shift
        np.savetxt(folder / name, values)


def report(folder: Path, arl0: float, runs: int | None, pictures: Path | None) -> None:
    chart = fit_chart(folder / "d00_te.dat", arl0=arl0, runs=runs)
    print(f"In {ONSET} normal rows, an ARL0 of {arl0:g} implies {ONSET / arl0:.1f} false alarms.\n")
    print("| file | false alarms | delay, rows | statistic | driven by | later alarms |")
    print("|---|---|---|---|---|---|")
    for file in sorted(set(folder.glob("d*_te.dat")) - {folder / "d00_te.dat"}):
        found = chart.monitor(file)
        true = [alarm for alarm in found.alarms if alarm.row >= ONSET]
        cells = (
            [true[0].row - ONSET + 1, true[0].statistic, ", ".join(true[0].variables)] if true else ["-"] * 3
        )
        row = [file.name, len(found.alarms) - len(true), *cells, len(true[1:])]
        print("| " + " | ".join(map(str, row)) + " |")
        if pictures:
            pictures.mkdir(parents=True, exist_ok=True)
            (pictures / f"{file.stem}.png").write_bytes(draw_chart(found, file.name))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--arl0", type=float, default=200)
    parser.add_argument("--pictures", type=Path, help="a folder to draw each chart into")
    parser.add_argument("--quick", action="store_true", help="run briefly, on files that the script makes")
    options = parser.parse_args()
    if options.quick:
        with tempfile.TemporaryDirectory() as folder:
            make_files(Path(folder))
            report(Path(folder), options.arl0, 20, options.pictures)
    elif options.folder is None:
        parser.error("Give the folder of the Tennessee Eastman files, or --quick.")
    else:
        report(options.folder, options.arl0, None, options.pictures)


if __name__ == "__main__":
    main()
