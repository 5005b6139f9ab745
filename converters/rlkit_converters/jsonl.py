"""JSON Lines with a step or an episode on each line."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading import layouts
from rlkit_converters.reading.containers.packed import is_packed
from rlkit_converters.reading.containers.tables.cells import Block, Cells
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import find_keys
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import Items
from rlkit_converters.reading.tables import batches
from rlkit_converters.reading.tables.names import names_steps
from rlkit_converters.reading.tables.steps import read_steps
from rlkit_data.converter import Doubt, ReadOptions, Rejected
from rlkit_data.episode import END_FLAGS
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import COMPRESSED_SUFFIXES
from rlkit_data.system.text import find_encoding, first_line, numbered_lines
from rlkit_schemas.fields import flatten

SUFFIXES = tuple(suffix + packing for suffix in (".jsonl", ".ndjson") for packing in COMPRESSED_SUFFIXES)
LAYOUTS = layouts.CHOICES

MAX_KEYS = 100_000
_BLOCK_CHARACTERS = 4 << 20
_SAMPLE_LINES = 20
_ASIDES = ("#", "//", "```")


def sniff(path: Path) -> bool:
    record = _first_record(path)
    # In a file of settings these keys would hold words, such as "obs": "pixels".
    keys = (key for key, value in record.items() if not isinstance(value, str) or is_packed(value))
    return batches.is_batch(record) or names_steps(keys)


def resembles(path: Path) -> bool:
    is_list = path.suffix.lower() == ".json" and first_line(path).startswith("[")  # Reading says what to do.
    return path.name.lower().endswith(SUFFIXES) or is_list or bool(_first_record(path))


def read(path: Path, options: ReadOptions) -> Items:
    budget, lines = Budget(path.stat().st_size), _Lines(path, options.encoding)
    sample = lines.sample()
    if sample and batches.is_batch(sample[0]):
        yield from batches.read_batches(path, lines.records, options, budget)
    elif any(_is_episode(record, options.renames) for record in sample):
        yield from read_logs(path, _episodes(lines, Log({}, options, budget, is_episode=True)))
    else:
        yield from _read_steps(path, lines, options, budget)
    if lines.cut:
        yield Rejected(f"{path}#line {lines.cut}", "the last line is cut off, so its step is left out.")
    if warning := find_encoding(path, options.encoding).warning:
        yield Doubt(warning)


@dataclass
class _Lines:
    """`cut` is the last line, once it is found that the logger was stopped in the middle of it."""

    path: Path
    encoding: str | None
    cut: int | None = None

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Without blank lines, comments and Markdown fences."""
        lines = numbered_lines(self.path, encoding=self.encoding)
        return ((number, line) for number, line in lines if line.strip() and not line.startswith(_ASIDES))

    def records(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Each with the number and the length of its line."""
        for place, (number, line) in enumerate(self):
            try:
                yield number, len(line), _record(number, line)
            except FormatError:
                if line.endswith("\n") or not place:
                    raise
                self.cut = number

    def sample(self) -> list[dict[str, Any]]:
        records = []
        for number, line in islice(self, _SAMPLE_LINES):
            with suppress(FormatError):
                records.append(_record(number, line))
        return records


def _episodes(lines: _Lines, around: Log) -> Iterator[Log | Rejected]:
    for number, line in lines:
        try:
            yield replace(around, values=_record(number, line), name=f"line {number}")
        except FormatError as error:
            yield Rejected(f"{lines.path}#line {number}", str(error))


def _read_steps(path: Path, lines: _Lines, options: ReadOptions, budget: Budget) -> Items:
    names: dict[str, None] = {}
    for _, _, record in lines.records():
        names |= dict.fromkeys(record)
        if len(names) > MAX_KEYS:
            raise FormatError(f"its lines have over {MAX_KEYS:,} different keys. Put them inside one value.")

    def blocks() -> Iterator[Block]:
        records, size = {}, 0
        for number, characters, record in lines.records():
            records[number] = record
            size += characters + 8 * len(names)
            if size >= _BLOCK_CHARACTERS:
                yield _block(records, names)
                records, size = {}, 0
        if records:
            yield _block(records, names)

    return read_steps(path, list(names), blocks, options, budget)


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


def _is_episode(record: Mapping[str, Any], renames: Mapping[str, str]) -> bool:
    """Whether the rewards or the end flags come as lists."""
    keys = find_keys(record, renames)
    values = (record[keys[name]] for name in ("rewards", *END_FLAGS) if name in keys)
    return any(isinstance(value, list) and len(value) > 1 for value in values)


def _block(records: Mapping[int, Mapping[str, Any]], names: Mapping[str, None]) -> Block:
    columns = {name: Cells.of([record.get(name) for record in records.values()]) for name in names}
    return Block(flatten(columns), np.array(list(records)))
