"""NumPy's .npy files, one for each field, named as its key with a shared prefix or suffix."""

import re
from contextlib import ExitStack
from functools import lru_cache
from itertools import combinations
from pathlib import Path

from rlkit_converters.reading import layouts
from rlkit_converters.reading.arrays import array_logs
from rlkit_converters.reading.containers.files import names_in, starts_with
from rlkit_converters.reading.containers.npy import MAGIC, Member
from rlkit_converters.reading.layouts.keys.spellings import names_a_log
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import dropped
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import Items
from rlkit_data.converter import ReadOptions

LAYOUTS = layouts.CHOICES

_ENDING = ".npy"
_WORDS = re.compile(r"[^\W_]+")
_ACTIONS = re.compile(r"(?i)(?<![^\W_])(?:(?:teacher|expert)_)?(?:actions?|acts?|acs|a)(?![^\W_])")


def sniff(path: Path) -> bool:
    return path.name.endswith(_ENDING) and path.name in _groups(names_in(path.parent)) and resembles(path)


def resembles(path: Path) -> bool:
    return starts_with(path, MAGIC)


def companions(path: Path) -> list[Path]:
    return [file for file in _files(path).values() if file != path]


def read(path: Path, options: ReadOptions) -> Items:
    files = _files(path)
    budget = Budget(sum(file.stat().st_size for file in files.values()))
    yield from dropped(files, options.renames)
    with ExitStack() as stack:
        members = {
            key: Member(key, stack.enter_context(file.open("rb")), file.stat().st_size, budget)
            for key, file in files.items()
            if options.renames.get(key) != ""
        }
        yield from read_logs(path, array_logs(members, Log({}, options, budget)))


def _files(path: Path) -> dict[str, Path]:
    """By key. If the names are not known, all other arrays of the folder, as `--map` may name them."""
    names = names_in(path.parent)
    groups = _groups(names)
    group = groups.get(path.name)
    if group is None and not _holds_objects(path):
        group = {
            name.removesuffix(_ENDING): name
            for name in names
            if name.endswith(_ENDING) and name not in groups
        }
    if group is None or path.name not in group.values():
        group = {path.stem: path.name}
    return {key: path.with_name(name) for key, name in group.items()}


def _holds_objects(path: Path) -> bool:
    """Such as a list of transitions, which is a log by itself."""
    with path.open("rb") as file:
        return b"'|O'" in file.readline(4096)


@lru_cache(maxsize=4)
def _groups(names: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """For each file that is part of a log, the files of that log by key."""
    stems = [name.removesuffix(_ENDING) for name in names if name.endswith(_ENDING)]
    around = {
        (stem[: match.start()], stem[match.end() :]) for stem in stems for match in _ACTIONS.finditer(stem)
    }
    candidates: dict[tuple[str, str], dict[str, str]] = {}
    for stem in stems:
        edges = sorted({edge for word in _WORDS.finditer(stem) for edge in word.span()})
        for start, stop in combinations(edges, 2):
            if (stem[:start], stem[stop:]) in around:
                candidates.setdefault((stem[:start], stem[stop:]), {})[stem[start:stop]] = stem + _ENDING
    groups: dict[str, dict[str, str]] = {}
    for pattern in sorted(candidates, key=lambda pattern: (-len("".join(pattern)), pattern)):
        group = {key: name for key, name in candidates[pattern].items() if name not in groups}
        if names_a_log(group):
            groups |= dict.fromkeys(group.values(), group)
    return groups
