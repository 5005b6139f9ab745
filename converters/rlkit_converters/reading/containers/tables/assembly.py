"""From the rows of one episode to the episode. What is wrong with them is named by its line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.tables.arrangement import REQUIRED, Arrangement, Rows
from rlkit_converters.reading.containers.tables.names import NUMERIC
from rlkit_converters.reading.records import read_episode
from rlkit_data.converter import Note
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS, Episode
from rlkit_data.episode.arrays import as_numeric
from rlkit_data.episode.conforming import conform
from rlkit_data.errors import FormatError
from rlkit_schemas import Schema
from rlkit_schemas.fields import flatten, nest, root


@dataclass(frozen=True)
class Assembly:
    """`unit` is what the places of rows count: "line" or "row"."""

    arrangement: Arrangement
    unit: str

    def episode(self, rows: Rows, metadata: dict[str, Any]) -> Iterator[Episode | Note]:
        rows, only_counts = self._in_order(rows)
        length = len(rows.places)
        if length > 1 and not any(
            rows.present[p][-1].any() for p in rows.present if root(p) in ACTION_FIELDS
        ):
            length -= 1
            yield Note("took an episode's last row for its final state where that has no action")
        flat = {path: self._steps(path, rows, length) for path in rows.values}
        if only_counts and (first := flat.pop("step")[0].item()) not in (0, 1):
            metadata["first_step"] = first
        flat = {path: steps for path, steps in flat.items() if steps is not None}
        *notes, episode = read_episode(nest(flat), {}, metadata)
        assert isinstance(episode, Episode)
        fields = flatten(episode.fields)
        for path in fields.keys() & flat.keys():  # Lists that vary in the table may be even in this episode.
            if isinstance(flat[path], list) and root(path) not in NUMERIC:
                fields[path] = flat[path]
        untyped = frozenset(fields if self.arrangement.from_text else ())
        yield from notes
        yield self._named(replace(episode, fields=nest(fields), untyped=untyped))

    def _steps(self, path: str, rows: Rows, length: int) -> Any:
        """None for a field that this episode lacks. Only the states keep a row beyond `length`."""
        name, values, present = root(path), rows.values[path], np.asarray(rows.present[path].all(axis=1))
        if name == "final_state":
            return values[-1] if present[-1] else None
        if name in END_FLAGS and values.dtype != object:
            values[~present] = 0
            values[length - 1] = values[length - 1 :].max(axis=0)
            return values[:length]
        if name == "rewards" and length < len(values) and present[-1] and np.any(values[-1]):
            raise FormatError(f"{self.unit} {rows.places[-1]} has a reward but no action. Fill in the cell.")
        count = len(values) if name == "states" else length
        if name in NUMERIC and not present[:count].all():
            lacks_only_last = name == "next_states" and present[: count - 1].all()
            if name in REQUIRED or (present.any() and not lacks_only_last):
                raise self._gap(path, rows)
            return None
        if name in NUMERIC and values.dtype == object:
            self._check_numbers(name, values[:count], rows.places)
        return values[:count].tolist() if values.dtype == object else values[:count]

    def _check_numbers(self, name: str, values: np.ndarray, places: np.ndarray) -> None:
        shapes = [getattr(as_numeric(value), "shape", None) for value in values]
        for shape, place in zip(shapes, places, strict=False):
            if shape is None or shape != shapes[0]:
                cause = "is not all numbers" if shape is None else f"has the shape {shape}, not {shapes[0]}"
                raise FormatError(f"{self.unit} {place}: '{name}' {cause}. Correct the cell.")

    def _gap(self, path: str, rows: Rows) -> FormatError:
        row, column = np.argwhere(~rows.present[path])[0]
        name = "/".join(map(root, self.arrangement.sources[path][column].split("/")))
        return FormatError(f"{self.unit} {rows.places[row]} has no value for '{name}'. Fill in the cell.")

    def _in_order(self, rows: Rows) -> tuple[Rows, bool]:
        """The rows sorted by their step, and whether that only counts them."""
        steps = rows.values.get("step")
        if steps is None or steps.ndim != 1 or steps.dtype.kind not in "iuf":
            return rows, False
        if not rows.present["step"].all():
            raise self._gap("step", rows)
        if (steps[1:] < steps[:-1]).any():
            rows = Rows.gathered([(rows, np.argsort(steps, kind="stable"))])
            steps = rows.values["step"]
        strides = np.diff(steps)
        is_counter = steps[0] in (0, 1) and 2 * np.count_nonzero(strides == 1) >= len(strides) > 1
        if (wrong := strides != 1 if is_counter else strides == 0).any():
            row = wrong.argmax()
            fix = (
                "Restore the missing rows"
                if strides[row]
                else "If they are two episodes, use --map A,B=episode"
            )
            raise FormatError(
                f"{self.unit}s {rows.places[row]} and {rows.places[row + 1]} follow each other as steps "
                f"{steps[row]} and {steps[row + 1]}. {fix}."
            )
        return rows, bool((strides == 1).all())

    def _named(self, episode: Episode) -> Episode:
        """With the names of the state's entries, so that other columns cannot pass for the same."""
        if not (names := self.arrangement.feature_names):
            return episode
        schema = conform(episode, None)[1]
        states = replace(schema.fields["states"], feature_names=tuple(names))
        return replace(episode, schema=Schema({"states": states}, schema.action_space))
