"""Sampling from `to_d3rlpy` beside d3rlpy's own buffer, and the time that a report takes.

python -m benchmarks.bridge [--teacher FOLDER]
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import d3rlpy

from benchmarks.loading import workloads
from benchmarks.reporting import arguments, row, table
from rlkit_data import Dataset, convert, load_dataset
from rlkit_data.system.wording import size

ROUNDS = 7


def own_buffer(dataset: Dataset) -> Any:
    """The same episodes in d3rlpy's buffer, in their stored dtypes."""
    episodes = [
        d3rlpy.dataset.Episode(
            e["states"],
            e["actions"].reshape(e.num_steps, -1),
            e["rewards"][:, None],
            bool(e["terminations"][-1]),
        )
        for e in dataset
    ]
    with redirect_stdout(sys.stderr):
        return d3rlpy.dataset.create_infinite_replay_buffer(episodes)


def rate(draw: Callable[[], Any], seconds: float = 0.5) -> float:
    """Batches per CPU-second, summed over all threads."""
    deadline = time.perf_counter() + seconds / 5
    while time.perf_counter() < deadline:  # Uses up what was prefetched while the other ran.
        draw()
    batches, cpu, deadline = 0, time.process_time(), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        draw()
        batches += 1
    return batches / (time.process_time() - cpu)


def main() -> None:
    options = arguments(__doc__).parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    table("data", "d3rlpy's buffer", "`to_d3rlpy`", "ratio")
    for workload in workloads.WORKLOADS:
        dataset = load_dataset(workloads.dataset(options.work, workload.data, options.teacher))
        draws = [
            partial(buffer.sample_trajectory_batch, workload.batch_size, workload.length)
            if workload.length
            else partial(buffer.sample_transition_batch, workload.batch_size)
            for buffer in (own_buffer(dataset), dataset.to_d3rlpy())
        ]
        rounds = [list(map(rate, draws)) for _ in range(ROUNDS)]
        theirs, ours = (statistics.median(rates) * workload.steps for rates in zip(*rounds, strict=True))
        row(workload.name, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.1f}")

    archive, page = options.work / "archive.rlkit", options.work / "report.html"
    convert(workloads.teacher_folder(options.work, options.teacher), archive, time_limit=400)
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        command = [sys.executable, "-m", "rlkit_data", "report", str(archive), "-o", str(page)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start)
    steps, written = load_dataset(archive).num_steps, size(page.stat().st_size)
    print(
        f"\nThe report of {steps:,} Bomberman steps takes {statistics.median(seconds):.1f} s, and {written}."
    )


if __name__ == "__main__":
    main()
