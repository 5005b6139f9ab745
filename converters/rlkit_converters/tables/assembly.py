"""From the columns of a table to the fields of an episode."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlkit_converters.records import read_episode
from rlkit_converters.tables.cells import Block, Cells, Kind
from rlkit_converters.tables.names import FLAGS, NUMERIC, Plan
from rlkit_data.arrays import as_numeric
from rlkit_data.converter import Note
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS, Episode
from rlkit_data.errors import FormatError
from rlkit_data.fitting import fit
from rlkit_schemas import Schema
from rlkit_schemas.fields import flatten, nest, root


@dataclass(frozen=True)
class Rows:
    """By the path of each field: its values [n, ...], and which of its columns are `present` [n, columns]."""

    values: Mapping[str, np.ndarray]
    present: Mapping[str, np.ndarray]
    places: np.ndarray

    @classmethod
    def gathered(cls, pieces: Sequence[tuple["Rows", Any]]) -> "Rows":
        paths = pieces[0][0].values
        return cls(
            {path: np.concatenate([rows.values[path][at] for rows, at in pieces]) for path in paths},
            {path: np.concatenate([rows.present[path][at] for rows, at in pieces]) for path in paths},
            np.concatenate([rows.places[at] for rows, at in pieces]),
        )


class Assembly:
    """`see` every block and `settle`; then `arrange` blocks, and make an `episode` of rows from them."""

    def __init__(self, plan: Plan, unit: str) -> None:
        self._plan, self._unit = plan, unit
        self._sources: dict[str, list[str]] = {}  # For each field's path, those of its columns.
        self._stacked: set[str] = set()
        self._kinds: Mapping[str, Kind] = {}
        self._action_columns = {c for role in ACTION_FIELDS for c in plan.columns.get(role, ())}
        self._choices = unit == "line" and plan.grouped.isdisjoint(ACTION_FIELDS)
        self.row_bytes = 0

    def see(self, block: Block) -> None:
        """In a text file 1.0 is 1, so single actions that are all whole and not negative are choices."""
        for path, cells in block.columns.items():
            if self._choices and root(path) in self._action_columns:
                values = as_numeric(cells.values)
                self._choices = values is not None and values.ndim == 1 and _are_counts(values)

    def settle(self, kinds: Mapping[str, Kind], count: int) -> None:
        self._kinds, plan = kinds, self._plan
        paths_of: dict[str, list[str]] = {}
        for path in kinds:
            paths_of.setdefault(root(path), []).extend([path] if kinds[path].count else [])
        for name, columns in plan.columns.items():
            empty = [column for column in columns if not paths_of.get(column)]
            if empty and (name in ("states", "actions", "rewards") or empty != columns):
                raise FormatError(f"column '{empty[0]}' has no values. Fill it, or drop it with --map.")
            if empty:
                plan.notes.append(f"left out '{empty[0]}', which has no values")
            elif name not in ("episode", "episode_starts"):
                self._add_field(name, [paths_of[column] for column in columns])
        for field, paths in self._sources.items():
            for kind in (kinds[path] for path in paths):
                if kind.dtype is None:
                    continue
                if self._choices and field in ACTION_FIELDS and kind.dtype.kind == "f":
                    kind.dtype = np.dtype(np.int64)
                    plan.notes.append(f"read '{field}' as integers, as all are whole numbers")
                elif kind.count < count and root(field) not in (*NUMERIC, "step") and kind.dtype.kind != "f":
                    kind.dtype = np.dtype(float)  # So that NaN can mark the gaps.
                self.row_bytes += kind.dtype.itemsize * int(np.prod(kind.shape))

    def _add_field(self, name: str, columns: list[list[str]]) -> None:
        (field,) = flatten({name: None})
        paths = [path for column in columns for path in column]
        flat = all(len(column) == 1 and "/" not in column[0] for column in columns)
        scalars = flat and not any(self._kinds[path].shape for path in paths)
        if name not in self._plan.grouped or (len(columns) == 1 and not scalars):
            self._sources |= {field + "".join(path.partition("/")[1:]): [path] for path in paths}
        elif scalars or (flat and name not in ("states", "next_states", "final_state")):
            self._sources[field] = paths
            self._stacked.add(field)
        else:
            labels = self._plan.labels.get(name) or map(str, range(len(columns)))
            for label, column in zip(flatten(dict.fromkeys(labels)), columns, strict=False):
                self._sources |= {f"{field}/{label}" + "".join(p.partition("/")[1:]): [p] for p in column}

    def arrange(self, block: Block) -> Rows:
        nothing = Cells([], np.zeros(len(block.places), bool))
        values, present = {}, {}
        for field, paths in self._sources.items():
            cells = [block.columns.get(path, nothing) for path in paths]
            parts = [self._kinds[path].spread(part) for path, part in zip(paths, cells, strict=True)]
            stacked = field in self._stacked
            values[field] = (
                np.hstack([part.reshape(len(part), -1) for part in parts]) if stacked else parts[0]
            )
            present[field] = np.stack([part.present for part in cells], axis=1)
        return Rows(values, present, block.places)

    def episode(self, rows: Rows, metadata: dict[str, Any]) -> Iterator[Episode | Note]:
        rows, counts = self._in_order(rows)
        acted = np.any(
            [rows.present[p].any(axis=1) for p in rows.present if root(p) in ACTION_FIELDS], axis=0
        )
        length = len(acted) - (
            len(acted) > 1 and not acted[-1]
        )  # A last row with no action is the final state.
        flat = {}
        for path, values in rows.values.items():
            name = root(path)
            if name == "final_state" and rows.present[path][-1].all():
                flat[path] = values[-1]
            elif name != "final_state" and not (name == "step" and counts):
                flat[path] = self._steps(path, rows, length)
        flat = {path: steps for path, steps in flat.items() if steps is not None}
        record = nest(flat)
        if counts and rows.values["step"][0] not in (0, 1):
            metadata["first_step"] = rows.values["step"][0].item()
        *notes, episode = read_episode(record, {}, metadata)
        assert isinstance(episode, Episode)
        # Lists that vary in the table may happen to be even in this episode.
        lists = {p: steps for p, steps in flat.items() if isinstance(steps, list) and root(p) not in NUMERIC}
        fields = {path: lists.get(path, steps) for path, steps in flatten(episode.fields).items()}
        yield from notes
        yield self._named(replace(episode, fields=nest(fields)))

    def _steps(self, path: str, rows: Rows, length: int) -> Any:
        name, values, present = root(path), rows.values[path], rows.present[path]
        if name in END_FLAGS and values.dtype != object:
            values = np.where(present.reshape(-1, *[1] * (values.ndim - 1)), values, 0).astype(values.dtype)
            values[length - 1] = values[length - 1 :].max(axis=0)
        elif name == "rewards" and length < len(values) and present[-1].all() and np.any(values[-1]):
            raise FormatError(
                f"{self._unit} {rows.places[-1]} has a reward but no action. Fill in the action."
            )
        elif name == "next_states" and not present[:length].all():
            return (
                None
                if not present[: length - 1].size or present[: length - 1].all()
                else self._gap(path, rows)
            )
        elif (
            name in NUMERIC
            and name not in FLAGS
            and not present[: None if name == "states" else length].all()
        ):
            if name in ("states", "actions", "rewards") or present.any():
                self._gap(path, rows)
            return None
        values = values if name == "states" else values[:length]
        return values.tolist() if values.dtype == object else values

    def _gap(self, path: str, rows: Rows) -> None:
        row, column = np.argwhere(~rows.present[path])[0]
        name = "/".join(map(root, self._sources[path][column].split("/")))
        raise FormatError(f"{self._unit} {rows.places[row]} has no value for '{name}'. Fill in the cell.")

    def _in_order(self, rows: Rows) -> tuple[Rows, bool]:
        """The rows sorted by their step, and whether that only counts them."""
        if (steps := rows.values.get("step")) is None or steps.ndim != 1 or steps.dtype == object:
            return rows, False
        if not rows.present["step"].all():
            self._gap("step", rows)
        if (steps[1:] < steps[:-1]).any():
            rows = Rows.gathered([(rows, np.argsort(steps, kind="stable"))])
        steps = rows.values["step"]
        strides = np.diff(steps.astype(float) if steps.dtype == bool else steps)
        counts = steps[0] in (0, 1) and 2 * np.count_nonzero(strides == 1) >= len(strides) > 1
        for row in np.flatnonzero((strides == 0) | (counts & (strides != 1)))[:1]:
            places = f"{self._unit}s {rows.places[row]} and {rows.places[row + 1]}"
            fix = (
                "Restore the missing rows"
                if strides[row]
                else "Name all that tells episodes apart: --map A,B=episode"
            )
            raise FormatError(
                f"{places} follow each other as steps {steps[row]} and {steps[row + 1]}. {fix}."
            )
        return rows, bool((strides == 1).all())

    def _named(self, episode: Episode) -> Episode:
        """With the names of the state's entries, so that other columns cannot pass for the same."""
        if "states" not in self._stacked or "states" not in self._plan.labels:
            return episode
        schema = fit(episode, None)[1]
        states = replace(schema.fields["states"], feature_names=tuple(self._plan.labels["states"]))
        return replace(episode, schema=Schema({"states": states}, schema.action_space))


def _are_counts(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values < 2**31) & (values == np.floor(values.astype(float)))).all())
