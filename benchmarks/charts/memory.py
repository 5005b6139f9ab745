"""The peak memory of `chart fit` on a long reference.

python -m benchmarks.charts.memory
"""

import resource
import subprocess
import sys
import tempfile

import numpy as np
import polars as pl


def peak_megabytes(rows, width):
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/reference.csv", "wb") as file:  # noqa: PTH123
            for part in range(rows // 50_000):
                values = np.random.default_rng(part).standard_normal((50_000, width))
                pl.DataFrame(values).write_csv(file, include_header=part == 0, float_precision=4)
        command = [sys.executable, "-m", "rlkit_data", "chart", "fit", "reference.csv", "-o", "chart"]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000


if __name__ == "__main__":
    print(f"1,000,000 rows of 50 columns: {peak_megabytes(1_000_000, 50):.0f} MB at the peak")
