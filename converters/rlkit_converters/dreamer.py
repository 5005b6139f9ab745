"""DreamerV3's replay: .npz chunks of a stream, named TIME-ID-NEXTID-ROWS, which episodes run across."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from rlkit_converters.reading import layouts
from rlkit_converters.reading.columns import View, spliced
from rlkit_converters.reading.containers.files import names_in
from rlkit_converters.reading.containers.npy import array_names, open_npz
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import dropped
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import Items
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.errors import FormatError

LAYOUTS = layouts.CHOICES

_CHUNK = re.compile(r"\d{8}T\d{6}\w*-(?P<id>[^\W_]+)-(?P<next>[^\W_]+)-(?P<rows>\d+)\.npz")


def sniff(path: Path) -> bool:
    return bool(_CHUNK.fullmatch(path.name)) and "is_first" in array_names(path)


def companions(path: Path) -> list[Path]:
    """The further chunks of the stream that starts here."""
    return [path.with_name(name) for name in _streams(names_in(path.parent)).get(path.name, ())[1:]]


def read(path: Path, options: ReadOptions) -> Items:
    chunks = [path, *companions(path)]

    @lru_cache(maxsize=64)  # The columns are read side by side, each from one or two chunks.
    def array(chunk: Path, key: str) -> Any:
        with open_npz(chunk, options.renames) as members:
            return members[key][()]

    spans: dict[str, list[tuple[View, int, int]]] = {}
    for chunk in chunks:
        for key, view in _unread(chunk, options, array).items():
            spans.setdefault(key, []).append((view, 0, view.shape[0]))
    if uneven := [key for key in spans if len(spans[key]) != len(chunks)]:
        raise FormatError(f"only some of its chunks hold '{uneven[0]}'. Drop it with --map {uneven[0]}=.")
    budget = Budget(sum(chunk.stat().st_size for chunk in chunks))
    log = Log({key: spliced(spans[key]) for key in spans}, options, budget, attributes={"is_chunk": True})
    yield from dropped(array_names(path), options.renames)
    yield from read_logs(path, [log])
    if len(chunks) > 1:
        yield Note("joined the chunks that follow each other by their names")
    if not (array(path, "is_first")[:1].all() and array(chunks[-1], "is_last")[-1:].all()):
        yield Note("an episode goes on in a chunk that is not there, and was cut at its edge")


def _unread(chunk: Path, options: ReadOptions, array: Callable[[Path, str], Any]) -> dict[str, View]:
    def rows(key: str, start: int, stop: int) -> Any:
        return array(chunk, key)[start:stop]

    try:
        with open_npz(chunk, options.renames) as members:
            arrays = {
                key: member for key, member in members.items() if member.shape and not member.is_pickled
            }
            for member in arrays.values():
                member.verify()
            return {key: View(m.shape, m.nbytes, partial(rows, key)) for key, m in arrays.items()}
    except FormatError as error:
        raise FormatError(f"its chunk {chunk.name}: {error}") from None


@lru_cache(maxsize=4)
def _streams(names: tuple[str, ...]) -> dict[str, list[str]]:
    """The chunks of each stream, under the name of its first."""
    chunks = {match["id"]: match for match in filter(None, map(_CHUNK.fullmatch, names))}
    followers = {match["next"] for match in chunks.values()}
    streams = {}
    for link in [match for match in chunks.values() if match["id"] not in followers]:
        stream = streams[link[0]] = [link[0]]
        while link["next"] in chunks:
            link = chunks.pop(link["next"])
            stream.append(link[0])
    return streams
