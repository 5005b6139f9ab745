"""From the columns of a table to fields, with one dtype in all of its blocks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.tables.cells import Block, Cells, Kind
from rlkit_converters.reading.containers.tables.names import NUMERIC, Plan
from rlkit_data.episode import ACTION_FIELDS
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten, root

REQUIRED = ("states", "actions", "rewards")
"""If a table has one of these, no cell of it may be empty."""

_MAY_BE_DICTS = ("states", "next_states", "final_state")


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


class Arrangement:
    """Made from the `kinds` of all columns of a table with `count` rows.

    Attributes:
        from_text: the numbers have no dtype of their own.
        sources: for each field's path, those of its columns.
        feature_names: of the states, if they are a vector of named columns.
    """

    def __init__(self, plan: Plan, kinds: Mapping[str, Kind], count: int, from_text: bool) -> None:
        self.from_text, self._kinds = from_text, kinds
        self.sources: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._stacked: set[str] = set()
        filled: dict[str, list[str]] = {}
        for path in (path for path, kind in kinds.items() if kind.count):
            filled.setdefault(root(path), []).append(path)
        for name, columns in plan.columns.items():
            empty = [column for column in columns if column not in filled]
            if empty and (name in REQUIRED or empty != columns):
                raise FormatError(f"column '{empty[0]}' has no values. Fill it, or drop it with --map.")
            if empty:
                self.notes.append(f"left out '{empty[0]}', which has no values")
            elif name not in ("episode", "episode_starts"):
                self._add_field(name, [filled[column] for column in columns], plan)
        self.feature_names = plan.labels.get("states") if "states" in self._stacked else None
        for field, paths in self.sources.items():
            for path in paths:
                self._settle(field, kinds[path], count)

    @property
    def row_bytes(self) -> int:
        kinds = [self._kinds[path] for paths in self.sources.values() for path in paths]
        return sum(np.dtype(kind.dtype).itemsize * math.prod(kind.shape) for kind in kinds)

    def rows(self, block: Block) -> Rows:
        nothing = Cells([], np.zeros(len(block.places), bool))
        values, present = {}, {}
        for field, paths in self.sources.items():
            cells = {path: block.columns.get(path, nothing) for path in paths}
            parts = [self._kinds[path].spread(cells[path]) for path in paths]
            if field in self._stacked:
                parts = [np.hstack([part.reshape(len(part), -1) for part in parts])]
            values[field] = parts[0]
            present[field] = np.stack([cells[path].present for path in paths], axis=1)
        return Rows(values, present, block.places)

    def _add_field(self, name: str, columns: list[list[str]], plan: Plan) -> None:
        """Several columns make a vector, or a dict if one of them holds more than a number."""
        (field,) = flatten({name: None})
        paths = [path for column in columns for path in column]
        flat = not any("/" in path for path in paths)
        scalars = flat and not any(self._kinds[path].shape for path in paths)
        if name not in plan.grouped or (len(columns) == 1 and not scalars):
            self.sources |= {_moved(path, field): [path] for path in paths}
        elif scalars or (flat and name not in _MAY_BE_DICTS):
            self.sources[field] = paths
            self._stacked.add(field)
        else:
            labels = plan.labels.get(name) or map(str, range(len(columns)))
            for label, column in zip(labels, columns, strict=True):
                (entry,) = flatten({label: None}, f"{field}/")
                self.sources |= {_moved(path, entry): [path] for path in column}

    def _settle(self, field: str, kind: Kind, count: int) -> None:
        if kind.dtype is None:
            return
        if kind.dtype.kind == "f":
            is_choice = field in ACTION_FIELDS and field not in self._stacked and not kind.shape
            if self.from_text and is_choice and kind.counts:  # In text, 1.0 is 1.
                kind.dtype = np.dtype(np.int64)
                self.notes.append(f"read '{field}' as integers, as all are whole and none is negative")
            return
        has_gaps = kind.count < count and root(field) not in (*NUMERIC, "step")  # NaN will mark them.
        # Feature names fix the dtype, and the next file may have fractions.
        if has_gaps or (self.from_text and self.feature_names and field in _MAY_BE_DICTS):
            kind.dtype = np.dtype(float)


def _moved(path: str, field: str) -> str:
    """The path with its first part replaced."""
    return field + "".join(path.partition("/")[1:])
