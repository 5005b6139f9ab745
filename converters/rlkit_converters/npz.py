"""NumPy's .npz, in any layout: expert files, replay buffers, or one episode."""

from pathlib import Path

import numpy as np

from rlkit_converters.reading import layouts
from rlkit_converters.reading.arrays import array_logs
from rlkit_converters.reading.containers.files import starts_with
from rlkit_converters.reading.containers.npy import array_names, open_npz
from rlkit_converters.reading.layouts.keys.spellings import names_a_log
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import dropped
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import Items
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode
from rlkit_data.system.compression import ZIP_MAGIC

SUFFIXES = (".npz",)
LAYOUTS = layouts.CHOICES


def sniff(path: Path) -> bool:
    return names_a_log(array_names(path))


def resembles(path: Path) -> bool:
    return bool(array_names(path)) or (path.suffix.lower() in SUFFIXES and starts_with(path, ZIP_MAGIC))


def read(path: Path, options: ReadOptions) -> Items:
    with open_npz(path, options.renames) as members:
        yield from dropped(array_names(path), options.renames)
        returns, sums = members.pop("episode_returns", None), []
        for item in read_logs(path, array_logs(members, Log({}, options, Budget(path.stat().st_size)))):
            if returns is not None and isinstance(item, Episode):
                sums.append(item["rewards"].sum(dtype=float))
            yield item
        if returns is not None and not returns.is_pickled and not _agree(returns[()], sums):
            yield Note("'episode_returns' differs from the sums of the rewards, so check the episode starts")


def _agree(returns: np.ndarray, sums: list[float]) -> bool:
    """stable-baselines records no return for an unfinished last episode."""
    if returns.dtype.kind not in "iuf" or not 0 <= len(sums) - returns.size <= 1:
        return False
    return np.allclose(returns.ravel(), sums[: returns.size], rtol=1e-4, atol=1e-4)
