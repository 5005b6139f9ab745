"""Arrow and Feather tables with a step or an episode in each row."""

from collections.abc import Sequence
from pathlib import Path

from rlkit_converters.reading import layouts
from rlkit_converters.reading.containers.files import starts_with
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.records import Items
from rlkit_converters.reading.tables.names import names_steps
from rlkit_data.converter import ReadOptions
from rlkit_data.errors import FormatError

SUFFIXES = (".arrow", ".feather", ".ipc")
LAYOUTS = layouts.CHOICES


def resembles(path: Path) -> bool:
    return starts_with(path, (b"ARROW1", b"\xff\xff\xff\xff"))


def sniff(path: Path) -> bool:
    if not resembles(path):
        return False
    from rlkit_converters.reading.containers.tables.ipc import column_names

    try:
        return names_steps(column_names(path))
    except FormatError:
        return False


def read(path: Path, options: ReadOptions) -> Items:
    return read_parts(path, [path], options)


def read_parts(path: Path, files: Sequence[Path], options: ReadOptions) -> Items:
    """One table in several files, so that an episode may go on in the next."""
    from rlkit_converters.reading.containers.tables.ipc import read_frames
    from rlkit_converters.reading.tables.frames import read_table

    budget = Budget(sum(file.stat().st_size for file in files))
    return read_table(path, lambda: (frame for file in files for frame in read_frames(file)), options, budget)
