"""The HDF5 files of d3rlpy's `ReplayBuffer.dump`, and of `MDPDataset.dump` in version 1."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlkit_converters import d4rl
from rlkit_converters.reading.containers import hdf5
from rlkit_converters.reading.exports import exported_space
from rlkit_converters.reading.records import Items, read_each, read_episode
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode
from rlkit_data.errors import FormatError
from rlkit_schemas import Discrete

SUFFIXES = hdf5.SUFFIXES
LAYOUTS = d4rl.LAYOUTS

_NAME = re.compile(r"(\D+)_([0-9]{1,18})(?:_([0-9]{1,9}))?")  # column, episode, place in a tuple


def sniff(path: Path) -> bool:
    return hdf5.holds(
        path, lambda root: ("columns" in root and "num_episodes" in root) or _is_version_1(root)
    )


def read(path: Path, options: ReadOptions) -> Items:
    with hdf5.open_hdf5(path) as root:
        if _is_version_1(root):
            yield from d4rl.read(path, options)
            return
        episodes: dict[int, list[re.Match[str]]] = {}
        for name in filter(None, map(_NAME.fullmatch, root.names())):
            episodes.setdefault(int(name[2]), []).append(name)
        claimed = root.load(["num_episodes"]).get("num_episodes", 0)
        if not np.array_equal(claimed, len(episodes)):
            raise FormatError(f"it claims {claimed} episodes, but holds {len(episodes):,}. Dump it again.")
        space = exported_space(root.attributes)
        if isinstance(space, Discrete):
            space = replace(space, start=0)  # As the export numbers them.

        def read_one(names: list[re.Match[str]]) -> Iterator[Episode | Note]:
            names.sort(key=lambda name: int(name[3] or 0))
            values, record = root.load([name[0] for name in names]), {}
            for name in names:
                if name[3] is None:
                    record[name[1]] = values.get(name[0])
                elif isinstance(parts := record.setdefault(name[1], {}), dict):
                    parts[name[3]] = values.get(name[0])
            if isinstance(record.get("terminated"), np.generic):
                record["terminated"] = bool(record["terminated"])
            return read_episode(record, options.renames, space=space)

        yield from read_each(path, sorted(episodes.items()), read_one)


def _is_version_1(root: hdf5.Group) -> bool:
    return "episode_terminals" in root or "discrete_action" in root
