"""Blocks of rows from any kind of table, and the one type that each column has in all of them."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.packed import is_packed
from rlkit_data.episode.arrays import MAX_NESTING, as_numeric
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten, root

_BETWEEN_VALUES = re.compile(r"(?<=[^\s,\[])\s+(?=[^\s,\]])")  # NumPy prints arrays without commas.
_AS_JSON = {"(": "[", ")": "]", "'": '"', "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity"}
_NOT_JSON = re.compile(r"[()']|\b(?:True|False|nan|inf)\b")


@dataclass(frozen=True)
class Cells:
    """`values` is an array or a list, with a row for each cell that is `present`."""

    values: Any
    present: np.ndarray

    @classmethod
    def of(cls, cells: list[Any]) -> "Cells":
        return cls(
            [cell for cell in cells if cell is not None], np.array([c is not None for c in cells], bool)
        )


@dataclass(frozen=True)
class Block:
    """Consecutive rows: their cells by path, and the line or row number of each."""

    columns: Mapping[str, Cells]
    places: np.ndarray


@dataclass
class Kind:
    """What all blocks so far show of one column.

    Attributes:
        dtype: None if it is empty or not `regular`.
        count: of the cells that are present.
        counts: whether each is a single number that could count something: 0, 1, 2 and so on.
        least: the smallest of such numbers.
    """

    dtype: np.dtype | None = None
    shape: tuple[int, ...] = ()
    regular: bool = True
    count: int = 0
    counts: bool = True
    least: float = np.inf

    def add(self, cells: Cells) -> None:
        self.count += len(cells.values)
        if self.regular and len(cells.values):
            array = as_numeric(cells.values)
            if array is None or (self.dtype is not None and array.shape[1:] != self.shape):
                self.dtype, self.shape, self.regular = None, (), False
            else:
                self.dtype = array.dtype if self.dtype is None else np.result_type(self.dtype, array.dtype)
                self.shape = array.shape[1:]
                self.counts = self.counts and are_counts(array)
                self.least = min(self.least, array.min()) if self.counts else self.least

    def spread(self, cells: Cells) -> np.ndarray:
        """A row for each row of the block, with NaN, zero or None in the gaps."""
        if self.dtype is not None and cells.present.all():
            return np.asarray(cells.values, self.dtype)
        if self.dtype is not None:
            rows = np.full(
                (len(cells.present), *self.shape), np.nan if self.dtype.kind == "f" else 0, self.dtype
            )
            rows[cells.present] = np.reshape(cells.values, (-1, *self.shape))
            return rows
        values = cells.values.tolist() if isinstance(cells.values, np.ndarray) else cells.values
        rows = np.full(len(cells.present), None)
        rows[cells.present] = np.fromiter(values, object, len(values))
        return rows


def are_counts(values: Any) -> bool:
    array = as_numeric(values)
    if array is None or array.ndim != 1 or array.dtype.kind == "c":
        return False
    exact = array.astype(float)
    return bool(((exact >= 0) & (exact < 2**31) & (exact == np.floor(exact))).all())


def unfolded(block: Block, numeric: Collection[str], unit: str, unpack: Callable[[Any, str], Any]) -> Block:
    """In the columns that must be numeric, text is parsed or unpacked, and dicts become paths."""

    def read(cell: str | bytes, where: str) -> Any:
        return unpack(cell, where) if is_packed(cell) else _parsed(cell, where) if type(cell) is str else cell

    columns: dict[str, Cells] = {}
    for path, cells in block.columns.items():
        if root(path) in numeric and isinstance(cells.values, list):
            places = block.places[cells.present].tolist()
            pairs = zip(cells.values, places, strict=True)
            values = [
                read(v, f"{unit} {at}, column '{root(path)}'") if type(v) in (str, bytes) else v
                for v, at in pairs
            ]
            columns |= _by_path(path, Cells(values, cells.present), depth=0)
        else:
            columns[path] = cells
    return Block(columns, block.places)


def _parsed(text: str, where: str) -> Any:
    spelled = _NOT_JSON.sub(lambda match: _AS_JSON[match[0]], text.strip())
    spelled = re.sub(r"(?<=\d)\.(?!\d)", ".0", spelled if "{" in text else _BETWEEN_VALUES.sub(",", spelled))
    try:
        if not isinstance(value := json.loads(spelled), str):
            return value
    except (ValueError, RecursionError):
        pass
    cause = "was shortened when it was printed" if "..." in text else "is not a number or a list of numbers"
    raise FormatError(f"{where}: '{text[:40]}' {cause}. Write every value as a number.")


def _by_path(path: str, cells: Cells, depth: int) -> dict[str, Cells]:
    if not any(isinstance(value, dict) for value in cells.values):
        return {path: cells} if cells.values else {}
    if depth > MAX_NESTING:
        raise FormatError(f"column '{root(path)}' is nested over {MAX_NESTING} deep. Flatten it.")
    dicts = [value if isinstance(value, dict) else {} for value in cells.values]
    columns: dict[str, Cells] = {}
    for key in dict.fromkeys(key for value in dicts for key in value):
        inner, present = Cells.of([value.get(key) for value in dicts]), cells.present.copy()
        present[cells.present] = inner.present
        (below,) = flatten({key: None}, f"{path}/")
        columns |= _by_path(below, Cells(inner.values, present), depth + 1)
    return columns
