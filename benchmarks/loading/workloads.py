"""The data that loaders are compared on. Each is written once, as a dataset, under the work folder."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data import DatasetWriter, convert, load_dataset

Fields = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    """A batch is `batch_size` transitions, or as many sequences of `length` steps."""

    name: str
    data: str
    batch_size: int = 256
    length: int | None = None

    @property
    def steps(self) -> int:
        return self.batch_size * (self.length or 1)


WORKLOADS = [
    Workload("grids", "grids"),
    Workload("vectors", "vectors"),
    Workload("frames", "frames"),
    Workload("grid sequences", "grids", batch_size=32, length=32),
    Workload("vector sequences", "vectors", batch_size=32, length=32),
]


def teacher_folder(work: Path, given: Path | None) -> Path:
    """The folder of Bomberman pickles that was given, or else 300 episodes from our simulator."""
    folder = given or work / "teacher"
    if not folder.exists():
        collect = ["collect", "--env", "bomberman", "--episodes", "300", "--raw", "-o", str(folder)]
        subprocess.run([sys.executable, "-m", "rlkit_data", *collect], check=True)
    return folder


def dataset(work: Path, data: str, teacher: Path | None) -> Path:
    if data == "grids":
        path = work / "grids.rlkit"
        convert(teacher_folder(work, teacher), path, time_limit=400, renames={"game_states": ""})
        return path
    return written(work / f"{data}.rlkit", {"vectors": vectors, "frames": frames}[data])


def written(path: Path, episodes: Callable[[], Iterable[Fields]]) -> Path:
    if not (path / "revisions").exists():
        with DatasetWriter(path) as writer:
            for episode in episodes():
                writer.add(episode)
    return path


def vectors(episodes: int = 1000, length: int = 1000) -> Iterator[Fields]:
    """The shapes of a HalfCheetah log, with values that can be neither narrowed nor compressed."""
    rng = np.random.default_rng(0)
    for _ in range(episodes):
        yield {
            "states": rng.standard_normal((length, 17), np.float32),
            "actions": rng.standard_normal((length, 6), np.float32),
            "rewards": rng.standard_normal(length, np.float32),
            "terminations": np.arange(length) == length - 1,
        }


def frames(episodes: int = 40, length: int = 500) -> Iterator[Fields]:
    """Stacks of four grey 84x84 frames, from a camera that wanders over a blocky picture."""
    rng = np.random.default_rng(0)
    for _ in range(episodes):
        picture = rng.integers(256, size=(64, 64), dtype=np.uint8).repeat(4, axis=0).repeat(4, axis=1)
        path = np.abs(np.cumsum(rng.integers(-2, 3, (length + 3, 2)), axis=0)) % (256 - 84)
        views = np.stack([picture[y : y + 84, x : x + 84] for y, x in path])
        yield {
            "states": np.stack([views[k : k + length] for k in range(4)], axis=1),
            "actions": rng.integers(6, size=length),
            "rewards": (rng.random(length) < 0.02).astype(np.float32),
            "terminations": np.arange(length) == length - 1,
        }


def copies(path: Path, count: int) -> Iterator[Fields]:
    """A dataset's episodes `count` times, in a new order each time so that no two segments are alike."""
    episodes = [dict(episode) for episode in load_dataset(path)]
    rng = np.random.default_rng(0)
    for _ in range(count):
        yield from (episodes[number] for number in rng.permutation(len(episodes)))
