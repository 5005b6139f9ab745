"""Pickles, plain or from `torch.save`: episodes, transitions, and the replay buffers of other libraries."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from rlkit_converters.reading import layouts
from rlkit_converters.reading.containers.pickles.files import load_objects, looks_like_pickle
from rlkit_converters.reading.containers.pickles.objects import Unbuilt, opened, refuse_unbuilt
from rlkit_converters.reading.containers.pickles.plain import Simplifier
from rlkit_converters.reading.containers.pickles.unpickler import Loading
from rlkit_converters.reading.exports import checked, reading_mark, restore
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.nesting import find_logs, is_log, is_step
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import Items, read_episode, read_record
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode
from rlkit_data.errors import FormatError
from rlkit_data.export import MARK
from rlkit_data.system.compression import COMPRESSED_SUFFIXES
from rlkit_schemas import Schema

SUFFIXES = tuple(
    suffix + compression
    for suffix in (".pt", ".pth", ".pkl", ".pickle")
    for compression in COMPRESSED_SUFFIXES
)
LAYOUTS = layouts.CHOICES


def sniff(path: Path) -> bool:
    return path.is_file() and looks_like_pickle(path, named_so=path.name.lower().endswith(SUFFIXES))


def read(path: Path, options: ReadOptions) -> Items:
    loading, simplifier = Loading(options.trust_pickle), Simplifier()
    around = Log({}, options, Budget(path.stat().st_size), finish=partial(_episode, loading))
    schemas: list[Schema] = []

    def logs() -> Iterator[Log | FormatError]:
        steps = []  # A logger may dump one step at a time.
        for content in load_objects(path, loading):
            if loading.kept_objects:
                content = opened(content, partial(is_log, around=around))
                if isinstance(content, Unbuilt) and not isinstance(content, tuple):
                    refuse_unbuilt(content)
            if loading.made_objects:
                content = simplifier.plain(content)
            if is_step(content, around):
                steps.append(content)
            else:
                yield from find_logs(content, around)
        if steps:
            yield from find_logs(steps if len(steps) > 1 else steps[0], around)

    def marked(log: Log | FormatError) -> Log | FormatError:
        if isinstance(log, FormatError) or MARK not in log.values:
            return log
        return replace(log, is_whole=True, finish=partial(_exported, schemas))

    yield from read_logs(path, map(marked, logs()))
    yield from (Note(f"stored objects of type {kind} as plain data") for kind in sorted(simplifier.kinds))


def _episode(loading: Loading, log: Log) -> Iterable[Episode | Note]:
    """A dict of one episode follows no convention, so nothing is taken from its states and infos."""
    if loading.kept_objects:
        kept = [value for key, value in log.values.items() if log.options.renames.get(key) != ""]
        refuse_unbuilt([kept, log.metadata])
    if log.is_episode and not log.space:
        return read_record(log.values, log.options.renames, log.metadata)
    return read_episode(log.values, log.options.renames, log.metadata, log.space)


def _exported(schemas: list[Schema], log: Log) -> Iterable[Episode | Note]:
    """Only the first episode of an export carries the schema."""
    mark = checked(log.values[MARK])
    with reading_mark():
        schemas += [Schema.from_json(mark["schema"])] if "schema" in mark else []
    return restore(log.without(MARK).values, mark, schemas[-1] if schemas else None, log.options.renames)
