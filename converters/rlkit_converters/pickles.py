"""Episodes in pickles: plain or from `torch.save`, compressed or not, one to a file or many."""

import numbers
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlkit_converters.reading.containers.pickles.files import load_objects, looks_like_pickle
from rlkit_converters.reading.containers.pickles.plain import Simplifier
from rlkit_converters.reading.containers.pickles.unpickler import Loading
from rlkit_converters.reading.exports import checked, reading_mark, restore
from rlkit_converters.reading.names import key_for, read_record
from rlkit_data.converter import Note, ReadOptions, Rejected
from rlkit_data.episode import ACTION_FIELDS, Episode
from rlkit_data.episode.arrays import describe, step_count
from rlkit_data.errors import FormatError
from rlkit_data.export import MARK
from rlkit_data.system.compression import COMPRESSED_SUFFIXES
from rlkit_schemas import Schema

SUFFIXES = tuple(
    suffix + compression
    for suffix in (".pt", ".pth", ".pkl", ".pickle")
    for compression in COMPRESSED_SUFFIXES
)
_DEEPEST_WRAPPING = 4

Record = tuple[Any, dict[Any, Any]]  # what should be an episode, and the metadata around it


def sniff(path: Path) -> bool:
    return path.is_file() and looks_like_pickle(path, named_so=path.name.lower().endswith(SUFFIXES))


def read(path: Path, options: ReadOptions) -> Iterator[Episode | Rejected | Note]:
    loading, simplifier = Loading(options.trust_pickle), Simplifier()
    number, schema = 0, None
    for content in load_objects(path, loading):
        if loading.made_objects:
            content = simplifier.plain(content)
        for record, metadata in _records(content, options.renames, {}, depth=0):
            try:
                if not isinstance(record, Mapping):
                    raise FormatError(f"it holds {describe(record)}, not a dict of states and actions.")
                if MARK in record:
                    mark, fields = checked(record[MARK]), {k: v for k, v in record.items() if k != MARK}
                    with reading_mark():  # Only the first episode of an export carries the schema.
                        schema = Schema.from_json(mark["schema"]) if "schema" in mark else schema
                    yield from restore(fields, mark, schema, options.renames)
                else:
                    yield from read_record(record, options.renames, metadata)
            except FormatError as error:
                alone = record is content and number == 0
                yield Rejected(str(path) if alone else f"{path}#{number}", str(error))
            number += 1
    if number == 0:
        raise FormatError("it holds an empty list, and no episode.")
    yield from (Note(f"stored objects of type {kind} as plain data") for kind in sorted(simplifier.kinds))


def _records(
    content: Any, renames: Mapping[str, str], metadata: dict[Any, Any], depth: int
) -> Iterator[Record]:
    """Unwrap lists of episodes, dicts of episodes by name, and dicts that hold such beside other values."""
    if depth < _DEEPEST_WRAPPING and _is_list_of_dicts(content):
        if _are_steps(content, renames):
            yield {key: [step.get(key) for step in content] for key in _all_keys(content)}, metadata
        else:
            for item in content:
                yield from _records(item, renames, metadata, depth + 1)
        return
    if depth < _DEEPEST_WRAPPING and isinstance(content, Mapping) and not _has_states(content, renames):
        inner = {key: value for key, value in content.items() if _holds_episodes(value, renames)}
        around = metadata | {key: value for key, value in content.items() if key not in inner}
        for key in inner:
            named = around | {"key": key} if len(inner) > 1 else around
            yield from _records(content[key], renames, named, depth + 1)
        if inner:
            return
    yield content, metadata


def _is_list_of_dicts(content: Any) -> bool:
    is_list = isinstance(content, list | tuple) or getattr(content, "dtype", None) == "O"
    return (
        is_list
        and step_count(content) is not None
        and (len(content) == 0 or any(isinstance(item, Mapping) for item in content))
    )


def _has_states(record: Any, renames: Mapping[str, str]) -> bool:
    return isinstance(record, Mapping) and key_for("states", record, renames) is not None


def _holds_episodes(value: Any, renames: Mapping[str, str]) -> bool:
    items = (
        value if _is_list_of_dicts(value) else [value, *value.values()] if isinstance(value, Mapping) else []
    )
    return any(_has_states(item, renames) for item in items)


def _are_steps(items: Any, renames: Mapping[str, str]) -> bool:
    """Whether each dict is one step, which shows in its action being a single number."""

    def is_step(item: Any) -> bool:
        keys = (key_for(name, item, renames) for name in ACTION_FIELDS)
        return any(key is not None and isinstance(item[key], numbers.Number) for key in keys)

    return len(items) > 0 and all(isinstance(item, Mapping) and is_step(item) for item in items)


def _all_keys(steps: Any) -> list[Any]:
    return list(dict.fromkeys(key for step in steps for key in step))
