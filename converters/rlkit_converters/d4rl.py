"""D4RL, and any other HDF5 file of arrays, in any layout."""

from dataclasses import replace
from pathlib import Path

from rlkit_converters.reading import layouts
from rlkit_converters.reading.containers import hdf5
from rlkit_converters.reading.exports import exported_space
from rlkit_converters.reading.layouts.keys.spellings import names_a_log
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import dropped
from rlkit_converters.reading.nesting import find_logs, is_log
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import Items
from rlkit_data.conversion.inputs import natural_key
from rlkit_data.converter import ReadOptions

SUFFIXES = hdf5.SUFFIXES
LAYOUTS = layouts.CHOICES
resembles = hdf5.is_hdf5


def sniff(path: Path) -> bool:
    return hdf5.holds(path, lambda root: names_a_log(root.names()))


def read(path: Path, options: ReadOptions) -> Items:
    with hdf5.open_hdf5(path) as root:
        names = [name for name in root.names() if options.renames.get(name) != ""]
        if space := exported_space(root.attributes):
            options = replace(options, layout=options.layout or layouts.STEPS)
        log = Log(root.arrays(names), options, root.budget, attributes=root.attributes, space=space)
        yield from dropped(root.names(), options.renames)
        if is_log(log.values, log) or not any(isinstance(value, dict) for value in log.values.values()):
            yield from read_logs(path, [log])
        else:  # A group for each episode.
            groups = sorted(log.values, key=lambda name: natural_key(Path(name)))
            yield from read_logs(path, find_logs({name: log.values[name] for name in groups}, log))
