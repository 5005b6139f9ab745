"""What the store's work costs as datasets grow long or wide, and what syncing adds to a conversion.

python -m benchmarks.store [--teacher FOLDER]
"""

import os
import shutil
import statistics
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.loading.workloads import teacher_folder, written
from benchmarks.reporting import arguments, row, table
from rlkit_data import DatasetWriter, build_episode, convert, load_dataset
from rlkit_data.episode.conforming import conform
from rlkit_data.store.manifest import Commit
from rlkit_data.store.record import Record
from rlkit_data.store.storage import open_storage
from rlkit_data.store.transaction import Draft, Transaction

ROUNDS = 15


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, as on a busy machine")
    options = parser.parse_args()
    work, clock = options.work / "store", time.process_time if options.cpu else time.perf_counter
    scratch = work / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)

    table("what", "small", "large", "ratio")
    long = [
        shutil.copytree(of_length(work, count), scratch / str(count), copy_function=os.link)
        for count in (1000, 1_000_000)
    ]
    for name, append in (("`DatasetWriter`", write_one), ("`convert`", partial(convert_one, scratch))):
        small, large = medians([partial(append, path) for path in long], clock)
        what = f"appending one episode with {name}, to a thousand and to a million"
        row(what, f"{small * 1e3:.0f} ms", f"{large * 1e3:.0f} ms", f"{large / small:.2f}")
    widths = 20, 200
    wide = [of_width(work, width) for width in widths]
    for name, read in (
        ("in order", read_in_order),
        ("at random", read_at_random),
        ("by column", read_columns),
        ("in batches", read_batches),
    ):
        seconds = medians([partial(read, path) for path in wide], clock, rounds=2)
        small, large = (total / width for total, width in zip(seconds, widths, strict=True))
        what = f"reading one field of 300 episodes {name}, among 20 and among 200"
        row(what, f"{small * 1e3:.1f} ms", f"{large * 1e3:.1f} ms", f"{large / small:.2f}")

    print()
    table("converting", "in all", "spent syncing", "added to the rest")
    sources = {
        "the archive": teacher_folder(options.work, options.teacher),
        "random floats": random_floats(work),
    }
    for name, source in sources.items():
        runs = [converting(source, scratch / f"{name}{number}") for number in range(3)]
        total, syncing = sorted(runs, key=lambda run: run[1] / run[0])[1]
        row(name, f"{total:.2f} s", f"{syncing:.3f} s", f"{syncing / (total - syncing):.1%}")
    shutil.rmtree(scratch)


def medians(
    jobs: Sequence[Callable[[], object]], clock: Callable[[], float], rounds: int = ROUNDS
) -> list[float]:
    """Seconds of each job. They take turns, after one round to warm up."""

    def seconds(job: Callable[[], object]) -> float:
        start = clock()
        job()
        return clock() - start

    times = [[seconds(job) for job in jobs] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def episode(steps: int = 4, fields: int = 0, seed: int | None = None) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    sensors = {f"sensor{number}": rng.standard_normal((steps, 4), np.float32) for number in range(fields)}
    return {
        "states": rng.standard_normal((steps, 4), np.float32),
        "actions": rng.integers(4, size=steps),
        **sensors,
    }


def of_length(work: Path, count: int) -> Path:
    """One episode under `count` ids. It is checked once, which saves minutes."""
    path = work / f"{count}-episodes.rlkit"
    if not (path / "revisions").exists():
        checked, schema = conform(build_episode(episode()), None)
        record = Record.of(checked)
        with Transaction(open_storage(path)) as transaction:
            writer = transaction.segment_writer()
            for _ in range(count):
                writer.add(replace(record, row={**record.row, "id": uuid.uuid4().hex}))
            transaction.commit(lambda head: Draft(Commit("write", added=count), schema, writer.finish()))
    return path


def of_width(work: Path, fields: int) -> Path:
    return written(
        work / f"{fields}-fields.rlkit", lambda: (episode(100, fields, seed) for seed in range(300))
    )


def write_one(path: Path) -> None:
    with DatasetWriter(path) as writer:
        writer.add(episode())


def convert_one(folder: Path, path: Path) -> None:
    file = folder / f"{uuid.uuid4().hex}.npz"
    np.savez(file, **episode())
    assert convert(file, path, workers=1).episodes == 1


def read_in_order(path: Path) -> None:
    for _ in load_dataset(path):
        pass


def read_at_random(path: Path) -> None:
    dataset = load_dataset(path)
    for index in np.random.default_rng(0).permutation(len(dataset)):
        dataset[index]


def read_columns(path: Path) -> None:
    dataset = load_dataset(path)
    for name in dataset.schema.fields:
        dataset.column(name)


def read_batches(path: Path) -> None:
    for _ in load_dataset(path).transitions():
        pass


def random_floats(work: Path) -> Path:
    """400 MB that do not compress: the most to sync for the least work."""
    folder, rng = work / "floats", np.random.default_rng(0)
    if not folder.exists():
        folder.mkdir()
        for number in range(100):
            states = rng.standard_normal((4000, 250), np.float32)
            np.savez(folder / f"{number}.npz", states=states, actions=rng.integers(4, size=4000))
    return folder


def converting(source: Path, output: Path) -> tuple[float, float]:
    """Wall seconds of a conversion in one process, and those of them in calls that are there only to sync."""
    spent = []

    def timed(call: Callable[..., None], *given: Any) -> None:
        start = time.perf_counter()
        call(*given)
        spent.append(time.perf_counter() - start)

    os.sync()
    calls = {name: partial(timed, getattr(os, name)) for name in ("fsync", "posix_fadvise")}
    with mock.patch.multiple(os, **calls):
        start = time.perf_counter()
        convert(source, output, workers=1)
        total = time.perf_counter() - start
    assert spent
    return total, sum(spent)


if __name__ == "__main__":
    main()
