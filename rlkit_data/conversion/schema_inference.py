"""Choosing a new dataset's schema from a sample, so that an odd first file cannot reject the rest."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from rlkit_data.conversion.inputs import Input
from rlkit_data.conversion.reading import Settings, admit, read_input
from rlkit_data.converter import installed_converters
from rlkit_data.episode import Episode
from rlkit_data.errors import FormatError
from rlkit_data.store.record import Record
from rlkit_schemas import Schema

_SAMPLE_FILES = 21
_SAMPLE_BYTES = 256 << 20


def infer_schema(inputs: Sequence[Input], settings: Settings) -> Schema | None:
    """The schema of the sampled episode that is most like the others; None if there is nothing to compare."""
    count = min(_SAMPLE_FILES, len(inputs), _SAMPLE_BYTES * len(inputs) // (1 + sum(i.size for i in inputs)))
    count = min(max(count, 3), len(inputs))
    if count < 2:
        return None
    sample = []
    for number in range(count):
        items = read_input(inputs[(2 * number + 1) * len(inputs) // (2 * count)], settings)
        episode = next((item for item in items if isinstance(item, Episode)), None)
        with contextlib.suppress(FormatError):
            if episode is not None:
                fitted, schema = admit(episode, None, settings)
                Record.of(fitted)  # One that cannot be stored has no vote.
                sample.append((episode, schema))

    def support(candidate: tuple[Episode, Schema]) -> tuple[int, ...]:
        episode, schema = candidate
        return (
            sum(_outline(schema) == _outline(other) for _, other in sample),
            sum(schema.fields.keys() == other.fields.keys() for _, other in sample),
            sum(_fits(other, schema, settings) for other, _ in sample),
            schema.name is not None,
            not episode.untyped,
            sum(_unordered(schema) == _unordered(other) for _, other in sample),
        )

    return max(sample, key=support)[1] if sample else None


def infer_kind(schema: Schema | None, inputs: Sequence[Input], settings: Settings) -> str | None:
    """The kind of episodes that a dataset with this schema takes, or with none yet, that of the first one."""
    converters = installed_converters()
    for found in inputs:
        if kind_of := getattr(converters[found.converter], "kind_of", None):
            schemas = (item.schema for item in read_input(found, settings) if isinstance(item, Episode))
            if first := schema or next(schemas, None):
                return kind_of(first)
    return None


def _outline(schema: Schema) -> tuple[object, ...]:
    return schema.action_space.kind, {path: schema.fields[path].shape for path in schema.paths("states")}


def _unordered(schema: Schema) -> dict[str, object]:
    """Files that only list their columns in another order agree, so that the first one's order stands."""
    return {
        path: (replace(spec, feature_names=None), sorted(spec.feature_names or ()))
        for path, spec in schema.fields.items()
    }


def _fits(episode: Episode, schema: Schema, settings: Settings) -> bool:
    try:
        admit(episode, schema, settings)
    except FormatError:
        return False
    return True
