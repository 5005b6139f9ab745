"""JSON Lines with a step or an episode on each line."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.tables.cells import Block, Cells
from rlkit_converters.reading.containers.tables.names import names_steps
from rlkit_converters.reading.containers.tables.steps import read_steps
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.names import key_for
from rlkit_converters.reading.records import Items, read_each, read_episode
from rlkit_data.converter import ReadOptions, Rejected
from rlkit_data.episode import END_FLAGS
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import COMPRESSED_SUFFIXES
from rlkit_data.system.text import first_line, numbered_lines
from rlkit_schemas.fields import flatten

SUFFIXES = tuple(suffix + packing for suffix in (".jsonl", ".ndjson") for packing in COMPRESSED_SUFFIXES)

MAX_KEYS = 100_000
_BLOCK_CHARACTERS = 4 << 20
_SAMPLE_LINES = 20
_ASIDES = ("#", "//", "```")


def sniff(path: Path) -> bool:
    record = _first_record(path)
    # In a file of settings these keys would hold words, such as "obs": "pixels".
    return names_steps(key for key, value in record.items() if not isinstance(value, str))


def resembles(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) or bool(_first_record(path))


def read(path: Path, options: ReadOptions) -> Items:
    if _has_episodes(path, options.renames):
        lines = ((f"line {number}", (number, line)) for number, line in _lines(path))
        yield from read_each(path, lines, lambda line: read_episode(_record(*line), options.renames))
        return
    names: dict[str, None] = {}
    cut = None
    for number, line in _lines(path):
        try:
            names |= dict.fromkeys(_record(number, line))
        except FormatError:
            if line.endswith("\n") or not names:
                raise
            cut = number  # The logger was stopped in the middle of its last line.
        if len(names) > MAX_KEYS:
            raise FormatError(f"its lines have over {MAX_KEYS:,} different keys. Put them inside one value.")

    def blocks() -> Iterator[Block]:
        records, size = {}, 0
        for number, line in _lines(path):
            if number != cut:
                records[number] = _record(number, line)
                size += len(line) + 8 * len(names)
            if size >= _BLOCK_CHARACTERS:
                yield _block(records, names)
                records, size = {}, 0
        if records:
            yield _block(records, names)

    yield from read_steps(path, list(names), blocks, options, Budget(path.stat().st_size))
    if cut:
        yield Rejected(f"{path}#line {cut}", "the last line is cut off, so its step is left out.")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Without blank lines, comments and Markdown fences."""
    lines = numbered_lines(path)
    return ((number, line) for number, line in lines if line.strip() and not line.startswith(_ASIDES))


def _record(number: int, line: str) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise FormatError(f"line {number} starts a JSON list. Put one step or episode on each line instead.")
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        )
        raise FormatError(
            f"line {number} is not JSON ({cause}). Put one whole object on each line."
        ) from None
    if not isinstance(record, dict):
        raise FormatError(f"line {number} is not a JSON object. Put one step or episode on each line.")
    return record


def _first_record(path: Path) -> dict[str, Any]:
    line = first_line(path)
    try:
        return _record(1, line) if line.startswith("{") else {}
    except FormatError:
        return {}


def _has_episodes(path: Path, renames: Mapping[str, str]) -> bool:
    """Whether the rewards or the end flags come as lists."""
    for _, (number, line) in zip(range(_SAMPLE_LINES), _lines(path), strict=False):
        try:
            record = _record(number, line)
        except FormatError:
            continue
        values = [record[key] for name in ("rewards", *END_FLAGS) if (key := key_for(name, record, renames))]
        if any(isinstance(value, list) and len(value) > 1 for value in values):
            return True
    return False


def _block(records: Mapping[int, Mapping[str, Any]], names: Mapping[str, None]) -> Block:
    columns = {name: Cells.of([record.get(name) for record in records.values()]) for name in names}
    return Block(flatten(columns), np.array(list(records)))
