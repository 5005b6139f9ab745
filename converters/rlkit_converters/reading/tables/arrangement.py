"""From the columns of a table to fields, with one dtype in all of its blocks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.tables.cells import Block, Cells, Kind
from rlkit_converters.reading.tables.names import NUMERIC, Plan
from rlkit_data.converter import Doubt, Note
from rlkit_data.episode import ACTION_FIELDS
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten, root

REQUIRED = ("states", "actions", "rewards")
"""If a table has one of these, no cell of it may be empty."""

_FIRST_CHOICES = 9  # A short log may lack the first few.
_NAMED = ("states", *ACTION_FIELDS, "action_masks")
_MAY_BE_DICTS = ("states", "next_states", "final_state")


@dataclass(frozen=True)
class Field:
    """Some rows of one field: a column for layouts and the cutter, which remembers its gaps and its lines.

    Attributes:
        values: [n, ...], with NaN, zero or None in the gaps.
        present: [n, columns of the table].
        places: [n], the line or row of each, as `unit` says.
    """

    values: np.ndarray
    present: np.ndarray
    places: np.ndarray
    unit: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    @property
    def missing(self) -> np.ndarray:
        return ~np.asarray(self.present.any(axis=1))

    def __getitem__(self, rows: slice | np.ndarray) -> "Field":
        return Field(self.values[rows], self.present[rows], self.places[rows], self.unit)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """With NaN in the rows that are missing."""
        missing = self.missing
        if self.values.dtype == object:
            return np.array(self.values.tolist(), dtype)
        if not missing.any():
            return self.values
        return np.where(missing.reshape(-1, *[1] * (self.values.ndim - 1)), np.nan, self.values)

    def joined(self, parts: Sequence["Field"]) -> "Field":
        arrays = zip(*((part.values, part.present, part.places) for part in parts), strict=True)
        values, present, places = map(np.concatenate, arrays)
        return Field(values, present, places, self.unit)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"


class Arrangement:
    """Made from the `kinds` of all columns of a table with `count` rows.

    Attributes:
        unit: what the places of rows count: "line" or "row".
        from_text: the numbers have no dtype of their own.
        sources: for each field's path, those of its columns.
        feature_names: of the fields that are a vector of named columns.
    """

    def __init__(
        self, plan: Plan, kinds: Mapping[str, Kind], count: int, unit: str, action_space: str | None
    ) -> None:
        self._action_space = action_space
        self.unit, self.from_text, self._kinds = unit, unit == "line", kinds
        self.sources: dict[str, list[str]] = {}
        self.remarks: list[Note | Doubt] = []
        self._stacked: set[str] = set()
        filled: dict[str, list[str]] = {}
        for path in (path for path, kind in kinds.items() if kind.count):
            filled.setdefault(root(path), []).append(path)
        for name, columns in plan.columns.items():
            empty = [column for column in columns if column not in filled]
            if empty and (name in REQUIRED or empty != columns):
                raise FormatError(f"column '{empty[0]}' has no values. Fill it, or drop it with --map.")
            if empty:
                self.remarks.append(Note(f"left out '{empty[0]}', which has no values"))
            elif name != "episode":
                self._add_field(name, [filled[column] for column in columns], plan)
        self.feature_names = {
            name: plan.labels[name] for name in _NAMED if name in plan.labels and name in self._stacked
        }
        for field, paths in self.sources.items():
            for path in paths:
                self._settle(field, kinds[path], count)

    def rows(self, block: Block) -> dict[str, Field]:
        return {path: self.field(path, block) for path in self.sources}

    def field(self, path: str, block: Block) -> Field:
        nothing = Cells([], np.zeros(len(block.places), bool))
        cells = {source: block.columns.get(source, nothing) for source in self.sources[path]}
        parts = [self._kinds[source].spread(cells[source]) for source in cells]
        if path in self._stacked:
            parts = [np.hstack([part.reshape(len(part), -1) for part in parts])]
        return Field(parts[0], np.stack([c.present for c in cells.values()], axis=1), block.places, self.unit)

    def row_shape(self, path: str) -> tuple[int, ...]:
        shapes = [self._kinds[source].shape for source in self.sources[path]]
        return (sum(map(math.prod, shapes)),) if path in self._stacked else shapes[0]

    def row_bytes(self, path: str) -> int:
        kinds = [self._kinds[source] for source in self.sources[path]]
        return sum(np.dtype(kind.dtype).itemsize * math.prod(kind.shape) for kind in kinds)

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
                self._say_choices(field, kind)
            return
        has_gaps = kind.count < count and root(field) not in (*NUMERIC, "step")  # NaN will mark them.
        # Feature names fix the dtype, and the next file may have fractions.
        if has_gaps or (self.from_text and "states" in self.feature_names and field in _MAY_BE_DICTS):
            kind.dtype = np.dtype(float)

    def _say_choices(self, field: str, kind: Kind) -> None:
        text = f"read '{field}' as choices, as all are whole and none is negative"
        if self._action_space is None and kind.least > _FIRST_CHOICES:
            flags = "Pass --action-space discrete to confirm it, or --action-space continuous."
            self.remarks.append(Doubt(f"{text}, but none is below {kind.least:g}. {flags}"))
        elif self._action_space is None:
            self.remarks.append(Note(f"{text}; --action-space continuous says otherwise"))


def _moved(path: str, field: str) -> str:
    """The path with its first part replaced."""
    return field + "".join(path.partition("/")[1:])
