"""A column that tells in which rows a fault was known."""

import unicodedata

import numpy as np

from rlkit_data.errors import FormatError, SettingError
from rlkit_data.system.wording import some
from rlkit_trainers.charts.fitted.reading.sources import Source
from rlkit_trainers.charts.fitted.reading.variables import MAX_LEVELS, as_text, folded

NORMAL = ("0", "no", "false", "normal", "ok", "good", "healthy", "nominal", "none", "n", "-", "na", "n/a")
_FAULTY = {"1", "yes", "true", "fault", "faulty", "failure", "anomaly"}  # Plain even with no normal row.


class Labels:
    """An empty cell, or one of NORMAL, marks a normal row. Any other marks a fault.

    Args:
        normal: the label of normal rows, in place of NORMAL.
    """

    def __init__(self, source: Source, name: str, normal: str | None = None) -> None:
        matches = [name] if name in source.names else [n for n in source.names if folded(n) == folded(name)]
        if not matches:
            raise FormatError(
                f"{source.label} has no column {name!r} of labels. It has {some(source.names)}. Name one."
            )
        self.name, self._where = matches[0], f"{source.label}: column {matches[0]!r}"
        self._given, self._normal = normal, set(NORMAL if normal is None else [_plain(normal)])
        self._seen: set[str] = set()
        self._rows = self._empty = 0

    def faulty(self, cells: np.ndarray) -> np.ndarray:
        """[N] bool, of the column's next cells."""
        written, places = np.unique(cells.astype(str), return_inverse=True)
        values = np.array([_plain(cell) for cell in written], str)
        self._seen |= set(values.tolist()) - {""}
        self._rows, self._empty = self._rows + len(cells), self._empty + int((values[places] == "").sum())
        if len(self._seen) > MAX_LEVELS:
            raise FormatError(
                f"{self._where} has over {MAX_LEVELS} values, so it holds no labels. Name a column with 0 "
                "for normal rows and 1 for faulty ones."
            )
        return ~np.isin(values, ["", *self._normal])[places]

    def conclude(self) -> list[str]:
        """Notes on how the labels so far were read. Refuses them unless they tell which rows are normal."""
        faults = sorted(self._seen - self._normal)
        plain = self._seen & self._normal or self._seen <= _FAULTY or 2 * self._empty > self._rows
        if not plain:
            lacking = "" if self._given is None else f" {self._given!r} is not among them."
            raise FormatError(
                f"{self._where} has the labels {some([repr(label) for label in faults])}, and which of them "
                f"is normal is not known.{lacking} Name it with --normal."
            )
        if set(faults) <= _FAULTY:
            return []
        return [f"Read as faults: {some([repr(label) for label in faults])}. --normal chooses otherwise"]


def open_labels(source: Source, name: str | None, normal: str | None) -> Labels | None:
    if name is None and normal is not None:
        raise SettingError(f"--normal {normal!r} is a label, but no column holds any. Name it with --labels.")
    return None if name is None else Labels(source, name, normal)


def stretches(marked: np.ndarray) -> np.ndarray:
    """[S, 2], the first row of each stretch of `marked` [N] bool, and the row after its last."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def _plain(label: str) -> str:
    """The same for 1, 1.0 and True's number, and in any letter case. Nothing for a missing cell."""
    try:
        return "" if np.isnan(float(label)) else as_text(float(label) + 0)
    except ValueError:
        return "" if label == "None" else folded(unicodedata.normalize("NFKC", label)).removesuffix(".")
