"""From the rows of one episode of a table to the episode. What is wrong with them is named by its line."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit_converters.reading.log import Log
from rlkit_converters.reading.records import read_episode
from rlkit_converters.reading.tables.arrangement import REQUIRED, Arrangement, Field
from rlkit_converters.reading.tables.names import NUMERIC
from rlkit_data.converter import Note
from rlkit_data.episode import Episode
from rlkit_data.episode.arrays import as_numeric
from rlkit_data.episode.conforming import conform
from rlkit_data.errors import FormatError
from rlkit_schemas import Schema
from rlkit_schemas.fields import flatten, nest, root


def as_episode(arrangement: Arrangement, log: Log) -> Iterator[Episode | Note]:
    columns, metadata = flatten(log.values), dict(log.metadata)
    if isinstance(steps := columns.get("step"), Field) and _only_counts(steps, arrangement):
        del columns["step"]
        if (first := steps.values[0].item()) not in (0, 1):
            metadata["first_step"] = first
    flat = {
        path: _steps(path, column, log.length, arrangement) if isinstance(column, Field) else column
        for path, column in columns.items()
    }
    flat = {path: steps for path, steps in flat.items() if steps is not None}
    *notes, episode = read_episode(nest(flat), {}, metadata)
    assert isinstance(episode, Episode)
    fields = flatten(episode.fields)
    for path in fields.keys() & flat.keys():  # Lists that vary in the table may be even in this episode.
        if isinstance(flat[path], list) and root(path) not in NUMERIC:
            fields[path] = flat[path]
    untyped = frozenset(fields if arrangement.from_text else ())
    yield from notes
    yield _named(replace(episode, fields=nest(fields), untyped=untyped), arrangement)


def _steps(path: str, field: Field, length: int, arrangement: Arrangement) -> Any:
    """None for a field that this episode lacks. Only the states keep a row beyond `length`."""
    name, values, present = root(path), field.values, np.asarray(field.present.all(axis=1))
    if name == "final_state":
        return values[-1] if present[-1] else None
    count = len(values) if name == "states" else length
    if name in NUMERIC and not present[:count].all():
        lacks_only_last = name == "next_states" and present[: count - 1].all()
        if name in REQUIRED or (present.any() and not lacks_only_last):
            raise _gap(path, field, arrangement)
        return None
    if name in NUMERIC and values.dtype == object:
        shapes = [getattr(as_numeric(value), "shape", None) for value in values[:count]]
        for row, shape in enumerate(shapes):
            if shape is None or shape != shapes[0]:
                cause = "is not all numbers" if shape is None else f"has the shape {shape}, not {shapes[0]}"
                raise FormatError(f"{field.place(row)}: '{name}' {cause}. Correct the cell.")
    return values[:count].tolist() if values.dtype == object else values[:count]


def _gap(path: str, field: Field, arrangement: Arrangement) -> FormatError:
    row, column = np.argwhere(~field.present)[0]
    name = (
        "/".join(map(root, arrangement.sources[path][column].split("/")))
        if path in arrangement.sources
        else path
    )
    return FormatError(f"{field.place(row)} has no value for '{name}'. Fill in the cell.")


def _only_counts(field: Field, arrangement: Arrangement) -> bool:
    """Whether the step column holds nothing but the order, which the rows are in."""
    steps = field.values
    if steps.ndim != 1 or steps.dtype.kind not in "iuf":
        return False
    if not field.present.all():
        raise _gap("step", field, arrangement)
    strides = np.diff(steps)
    is_counter = steps[0] in (0, 1) and 2 * np.count_nonzero(strides == 1) >= len(strides) > 1
    if (wrong := strides != 1 if is_counter else strides == 0).any():
        row = wrong.argmax()
        fix = (
            "Restore the missing rows" if strides[row] else "If they are two episodes, use --map A,B=episode"
        )
        raise FormatError(
            f"{field.unit}s {field.places[row]} and {field.places[row + 1]} follow each other as steps "
            f"{steps[row]} and {steps[row + 1]}. {fix}."
        )
    return bool((strides == 1).all())


def _named(episode: Episode, arrangement: Arrangement) -> Episode:
    """With the names of each vector's entries, so that files with other columns or another order show."""
    names = dict(arrangement.feature_names)
    if "teacher_actions" in names:
        names.setdefault("actions", names.pop("teacher_actions"))
    if not names:
        return episode
    schema = conform(episode, None)[1]
    specs = {
        name: replace(spec, feature_names=tuple(names[name]))
        for name, spec in schema.fields.items()
        if name in names and spec.shape[:1] == (len(names[name]),)
    }
    return replace(episode, schema=Schema(specs, schema.action_space))
