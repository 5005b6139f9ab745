"""Reading what `rlkit-data export` keeps beside the data, so that its episodes come back unchanged."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from rlkit_converters.reading.records import read_record
from rlkit_data.converter import Note
from rlkit_data.episode import Episode, build_episode
from rlkit_data.errors import FormatError
from rlkit_data.export import EXPORT_VERSION, MARK
from rlkit_schemas import ActionSpace, Schema
from rlkit_schemas.fields import flatten, nest, root
from rlkit_schemas.spaces import space_from_json


@contextmanager
def reading_mark() -> Iterator[None]:
    """Around code that trusts the layout of the mark, which someone may have edited."""
    try:
        yield
    except FormatError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(f"its '{MARK}' entry is damaged ({error!r}). Export the dataset again.") from None


def checked(mark: Any) -> Mapping[str, Any]:
    """`mark` is a dict, or one as JSON text."""
    with reading_mark():
        mark = json.loads(mark) if isinstance(mark, str) else mark
        if mark["version"] > EXPORT_VERSION:
            raise FormatError(f"it is from a newer release (export version {mark['version']}). Upgrade.")
        return mark


def exported_space(attributes: Mapping[str, Any]) -> ActionSpace | None:
    """The action space in the attributes of an HDF5 file, if we wrote it."""
    with reading_mark():
        return space_from_json(checked(attributes[MARK])["action_space"]) if MARK in attributes else None


def restore(
    fields: Mapping[str, Any], mark: Mapping[str, Any], schema: Schema | None, renames: Mapping[str, str]
) -> Iterator[Episode | Note]:
    """The episode as it was stored. With `renames` it is another, and gets a new id and schema."""
    with reading_mark():
        metadata, final_state, identifier = dict(mark["metadata"]), mark["final_state"], mark["episode_id"]
    if not isinstance(identifier, str) or not identifier:
        raise FormatError(f"its episode id is {identifier!r}. Export the dataset again.")
    if renames.keys() & fields.keys():
        replaced = {name for key, name in renames.items() if key in fields}
        kept = {key: value for key, value in fields.items() if key in renames or key not in replaced}
        same_states = "states" not in {*replaced, *renames}
        yield from read_record(
            kept | {"final_state": final_state if same_states else None}, renames, metadata
        )
        return
    episode = build_episode(fields, metadata, final_state, schema)
    flat = flatten(episode.fields)
    for path, steps in flatten(fields).items():  # Irregular steps that happen to be even stay as they are.
        if schema and path in schema.fields and schema.fields[path].irregular and root(path) != "states":
            flat[path] = steps
    yield replace(episode, fields=nest(flat), episode_id=identifier)
