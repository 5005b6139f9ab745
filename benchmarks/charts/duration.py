"""Wall time of the whole study, quick and default, and of `chart fit` on 5,000 rows, from empty folders.

python -m benchmarks.charts.duration
"""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.reporting import row, table


def main():
    table("command", "seconds", "CPU seconds")
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(
            f"{folder}/reference.csv", np.random.default_rng(0).standard_normal((5000, 10)), delimiter=","
        )
        for command in ("study --quick -o quick", "fit reference.csv -o chart", "study -o default"):
            start, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            program = [sys.executable, "-m", "rlkit_data", "chart", *command.split()]
            subprocess.run(program, cwd=folder, check=True, stdout=sys.stderr)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            row(f"`chart {command}`", f"{time.monotonic() - start:.0f}", f"{used:.0f}")


if __name__ == "__main__":
    main()
