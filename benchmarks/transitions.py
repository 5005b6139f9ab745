"""Converting a pickle of a million (s, a, r, s', done) tuples, beside only unpickling it.

python -m benchmarks.transitions [--count N]
"""

import pickle
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.converting import COMMAND, run
from benchmarks.reporting import arguments, row, table
from rlkit_data import load_dataset
from rlkit_data.system.wording import size

BARE = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
KINDS: dict[str, tuple[int, Callable[[np.ndarray], Any]]] = {
    "arrays, episodes of 200 steps": (200, np.copy),
    "arrays, episodes of 22 steps": (22, np.copy),  # As long as random play lasts in CartPole.
    "lists, episodes of 200 steps": (200, np.ndarray.tolist),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    options = parser.parse_args()
    work = options.work / "transitions"
    table("states", "file", "converting", "times a bare load", "peak memory; bare", "for a quarter")
    for name, (length, as_state) in KINDS.items():
        measured = []
        for count in (options.count // 4, options.count):
            shutil.rmtree(work, ignore_errors=True)
            episodes = write(work / "memory.pkl", count, length, as_state)
            bare, bare_peak = run(sys.executable, "-c", BARE, work / "memory.pkl")
            measured.append(run(COMMAND, "convert", work / "memory.pkl", "-o", work / "d"))
            dataset = load_dataset(work / "d")
            assert (len(dataset), dataset.num_steps) == (episodes, count)
        (_, small_peak), (seconds, peak) = measured
        stored, peaks = size((work / "memory.pkl").stat().st_size), f"{size(peak)}; {size(bare_peak)}"
        row(name, stored, f"{seconds:.1f} s", f"{seconds / bare:.1f}", peaks, size(small_peak))


def write(path: Path, count: int, mean_length: int, as_state: Callable[[np.ndarray], Any]) -> int:
    """As a training loop fills its memory: each next state is the object that the next tuple starts with."""
    rng, memory, episodes = np.random.default_rng(0), [], 0
    while len(memory) < count:
        length = min(int(rng.integers(mean_length // 2, mean_length * 3 // 2 + 1)), count - len(memory))
        states = list(map(as_state, rng.normal(0, 0.05, (length + 1, 4)).cumsum(axis=0).astype(np.float32)))
        dones = [False] * (length - 1) + [True]
        actions, rewards = rng.integers(2, size=length).tolist(), rng.random(length).tolist()
        memory += zip(states, actions, rewards, states[1:], dones, strict=False)
        episodes += 1
    path.parent.mkdir(parents=True)
    path.write_bytes(pickle.dumps(memory))
    return episodes


if __name__ == "__main__":
    main()
