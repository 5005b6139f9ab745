"""From a container's logs, through the layouts and the cutter, to what a converter yields."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from rlkit_converters.reading import layouts
from rlkit_converters.reading.cutting.cutter import cut
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import ALIASES
from rlkit_converters.reading.records import Items
from rlkit_data.converter import Reading, Rejected
from rlkit_data.errors import FormatError

_SHOWN = (*ALIASES, "episode", "episode_starts")


def read_logs(path: Path, logs: Iterable[Log | FormatError | Rejected]) -> Items:
    """A part that fails is rejected as FILE#NAME, and the others go on. Several logs are named by number."""
    remaining = iter(logs)
    if not (first := list(islice(remaining, 2))):
        raise FormatError("it holds an empty list, and no episode.")
    for number, log in enumerate(chain(first, remaining)):
        name = str(number) if len(first) > 1 else ""
        if not isinstance(log, Log):
            yield log if isinstance(log, Rejected) else _rejected(path, name, log)
            continue
        yield from _read(path, replace(log, name=log.name or name), [] if log.is_whole else layouts.LAYOUTS)
        yield from log.remarks
        log.remarks.clear()
        log.memo.clear()


def _read(path: Path, log: Log, remaining: list[layouts.Layout]) -> Items:
    try:
        for place, layout in enumerate(remaining):
            if layouts.may_apply(layout, log) and (parts := layout.read(log)) is not None:
                for part in parts:
                    part = replace(part, layouts=(*part.layouts, layout.NAME))
                    yield from _read(path, part, layouts.after(layout, remaining[place + 1 :]))
                return
        yield from _episodes(path, log)
    except FormatError as error:
        yield _rejected(path, log.name, error)


def _episodes(path: Path, log: Log) -> Items:
    layout = ", ".join(log.layouts) or layouts.STEPS
    keys = tuple((name, log.source(name)) for name in _SHOWN if name in log.keys)
    for piece in cut(log):
        try:
            if part := piece.load():
                items = list(part.finish(part))
                yield Reading(layout, keys, piece.reason)
                yield from items
        except FormatError as error:
            yield _rejected(path, piece.name, error)


def _rejected(path: Path, name: object, error: FormatError) -> Rejected:
    return Rejected(f"{path}#{name}" if name != "" else str(path), str(error).removeprefix(f"{path}: "))
