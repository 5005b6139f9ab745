"""D4RL, and any HDF5 file of arrays with a row for each step."""

from pathlib import Path

from rlkit_converters.reading.containers import hdf5
from rlkit_converters.reading.cutting import read_flat
from rlkit_converters.reading.exports import exported_space
from rlkit_converters.reading.names import dropped, names_an_episode
from rlkit_converters.reading.records import Items
from rlkit_data.converter import ReadOptions

SUFFIXES = hdf5.SUFFIXES
resembles = hdf5.is_hdf5


def sniff(path: Path) -> bool:
    return hdf5.holds(path, lambda root: names_an_episode(root.names()))


def read(path: Path, options: ReadOptions) -> Items:
    with hdf5.open_hdf5(path) as root:
        arrays = root.arrays([name for name in root.names() if options.renames.get(name) != ""])
        yield from dropped(root.names(), options.renames)
        yield from read_flat(path, arrays, options, root.budget, exported_space(root.attributes))
