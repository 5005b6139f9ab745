"""The time of whole commands from empty folders: the study, and `chart fit` on 5,000 rows.

python -m benchmarks.charts.duration [WORD]     only the commands that have WORD in them
"""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.charts.processes import pump
from benchmarks.reporting import row, table

COMMANDS = (
    "study --quick -o quick",
    "fit 10-variables.csv -o chart",
    "fit 50-variables.csv -o learnt --learn",
    "study -o default",
)


def main(word=""):
    table("command", "seconds", "CPU seconds")
    with tempfile.TemporaryDirectory() as folder:
        random = np.random.default_rng(0)
        np.savetxt(f"{folder}/10-variables.csv", random.standard_normal((5000, 10)), delimiter=",")
        plant = np.hstack([pump(5000, random), pump(5000, random), random.standard_normal((5000, 36))])
        np.savetxt(f"{folder}/50-variables.csv", plant, delimiter=",")
        for command in (command for command in COMMANDS if word in command):
            start, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            program = [sys.executable, "-m", "rlkit_data", "chart", *command.split()]
            subprocess.run(program, cwd=folder, check=True, stdout=sys.stderr)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            row(f"`chart {command}`", f"{time.monotonic() - start:.0f}", f"{used:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
