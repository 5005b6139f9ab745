"""CPU time of one statistic: the compiled forests beside scikit-learn's, and LightGBM. One core.

python -m benchmarks.charts.statistic
"""

import time

import numpy as np

from benchmarks.reporting import row, table
from rlkit_trainers.charts import Design, Detector


def seconds(detector, windows):
    """The median over the windows, after one call that compiles or imports."""
    detector.statistic(windows[0])
    times = []
    for seed, window in enumerate(windows):
        start = time.process_time()
        detector.statistic(window, seed)
        times.append(time.process_time() - start)
    return np.median(times)


def main():
    random = np.random.default_rng(0)
    reference = random.standard_normal((1500, 10))
    table("forest", "window", "compiled, ms", "scikit-learn, ms", "times faster", "LightGBM, ms")
    for forest in ("balanced", "full"):
        for size in (5, 10, 15):
            windows = random.standard_normal((200, size, 10))
            ours, sklearn, lightgbm = (
                seconds(Detector(reference, Design(forest=forest, backend=backend)), windows[:count])
                for backend, count in (("compiled", 200), ("sklearn", 5), ("lightgbm", 3))
            )
            row(
                forest,
                size,
                f"{ours * 1e3:.2f}",
                f"{sklearn * 1e3:.0f}",
                f"{sklearn / ours:.0f}",
                f"{lightgbm * 1e3:.0f}",
            )


if __name__ == "__main__":
    main()
