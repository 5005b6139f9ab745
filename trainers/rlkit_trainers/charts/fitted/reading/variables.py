"""Which columns of a reference are the process's variables, and how other rows are matched to them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from rlkit_data.errors import FormatError
from rlkit_data.system.wording import some
from rlkit_trainers.charts.fitted.reading.sources import Cells, Source

MAX_LEVELS = 50
MIN_FILLED = 0.2  # of a column's cells
_DATE_OR_TIME = re.compile(r"\d[-/. ](\d\d?|[^\W\d]{3,9}\.?)[-/. ]\d|\d:\d\d")
_WITH_UNIT = re.compile(r"[<>$€£]\s*[-+]?[\d.,]+|[-+]?[\d.,]+\s*[^\d\s:/.,-][^\d]{0,7}[23]?")


class Part(NamedTuple):
    """Some encoded rows [N, d], with their times and labels if they have any, and how many lack a cell."""

    rows: np.ndarray
    times: np.ndarray | None
    labels: np.ndarray | None
    incomplete: int


@dataclass(frozen=True)
class Variables:
    """
    Attributes:
        columns: all of the reference's, in its order.
        named: whether it had a header.
        levels: for each column that is watched, its categories, or None if it holds numbers.
        time: the column that labels rows, if any.
    """

    columns: list[str]
    named: bool
    levels: dict[str, list[str] | None]
    time: str | None

    @classmethod
    def find(cls, source: Source, cells: Cells) -> tuple[Self, list[str]]:
        """Those among `cells` of a reference, and notes on what is left out or read as categories."""
        levels: dict[str, list[str] | None] = {}
        labels, sparse = [], []
        for name, column in cells.items():
            values = column[~_missing(column)]
            if len(values) < MIN_FILLED * len(column):
                sparse.append(name)
            elif column.dtype != object:
                steps = np.diff(values)
                if np.count_nonzero(steps) >= 2 and ((steps >= 0).all() or (steps <= 0).all()):
                    labels.append(name)
                else:
                    levels[name] = None
            elif _is_category(source, name, values):
                levels[name] = sorted(set(values))
            else:
                labels.append(name)
        notes = [
            f"{what}: {some([repr(name) for name in names])}"
            for what, names in {
                "Not watched, as times, counters or labels": labels,
                "Not watched, as nearly empty": sparse,
                "Read as categories": [name for name, found in levels.items() if found],
            }.items()
            if names
        ]
        if not levels:
            raise FormatError(
                " ".join([f"{source.label} has no column of measurements.", *(f"{n}." for n in notes)])
            )
        dated = [name for name in labels if any(_DATE_OR_TIME.search(str(cell)) for cell in cells[name][:9])]
        return cls(source.names, source.named, levels, next(iter(dated + labels), None)), notes

    @property
    def owners(self) -> list[str]:
        """The variable behind each encoded column. A category has one for each level, and one more."""
        return [name for name, levels in self.levels.items() for _ in range(len(levels or ()) + 1)]

    def encode(self, cells: Cells) -> np.ndarray:
        """[N, len(owners)] float64, with NaN where a cell is missing."""
        parts = []
        for name, levels in self.levels.items():
            column = cells[name]
            if levels is None:
                parts.append(column[:, None])
                continue
            places = {level: place for place, level in enumerate(levels)}
            found = [places.get(as_text(cell), len(levels)) for cell in column]
            parts.append(np.where(_missing(column)[:, None], np.nan, np.eye(len(levels) + 1)[found]))
        return np.hstack(parts)

    def read(self, source: Source, labels: str | None = None) -> tuple[Iterator[Part], list[str]]:
        """Parts of `source`, and notes on how its columns match. Its column `labels` is never watched."""
        theirs, notes = self._match(source, labels)
        hidden = np.array([theirs[owner] == labels for owner in self.owners])
        numeric = [
            theirs[name] for name, levels in self.levels.items() if not levels and theirs[name] != labels
        ]

        def parts() -> Iterator[Part]:
            for cells in source.read(list({*theirs.values(), *([labels] if labels else [])})):
                for name in numeric:
                    if name in source.problems:
                        raise FormatError(f"{source.label}: {source.problems[name]}")
                    if cells[name].dtype == object:
                        raise FormatError(
                            f"{source.label}: column {name!r} holds text such as "
                            f"{cells[name][~_missing(cells[name])][0]!r}, but the reference held numbers. "
                            "Write numbers alone."
                        )
                ours = {
                    name: np.full(len(cells[their]), np.nan) if their == labels else cells[their]
                    for name, their in theirs.items()
                }
                rows = self.encode(ours)
                incomplete = int(np.isnan(rows[:, ~hidden]).any(axis=1).sum())
                yield Part(rows, ours.get(self.time or ""), cells.get(labels or ""), incomplete)

        return parts(), notes

    def _match(self, source: Source, labels: str | None) -> tuple[dict[str, str], list[str]]:
        """For each of our columns that is needed, the source's."""
        needed = [*self.levels, *([self.time] if self.time else [])]
        if self.named and source.named:
            unmatched = {folded(name): name for name in source.names if name not in self.columns}
            found = {
                name: name if name in source.names else unmatched.pop(folded(name), None) for name in needed
            }
            if lacking := [repr(name) for name in self.levels if found[name] is None]:
                raise FormatError(
                    f"{source.label} lacks the column {some(lacking)}. It has "
                    f"{some([repr(name) for name in source.names])}. Name columns as the reference did."
                )
            extra = [
                repr(name) for name in source.names if name not in {*found.values(), *self.columns, labels}
            ]
            notes = [f"Not watched, as not in the reference: {some(extra)}"] if extra else []
            return {ours: theirs for ours, theirs in found.items() if theirs is not None}, notes
        unlabelled = [name for name in source.names if name != labels]
        for ours, theirs in product((list(self.levels), self.columns), (unlabelled, source.names)):
            if len(ours) == len(theirs):
                pairs = dict(zip(ours, theirs, strict=True))
                notes = ["Columns are matched by their order."] if self.named != source.named else []
                return {name: pairs[name] for name in needed if name in pairs}, notes
        raise FormatError(
            f"{source.label} has {len(source.names)} columns, but the chart watches {len(self.levels)}: "
            f"{some(list(self.levels))}. Give those, in that order."
        )


def kept_columns(source: Source, ignore: Collection[str]) -> list[str]:
    if unknown := [repr(name) for name in ignore if name not in source.names]:
        raise FormatError(
            f"{source.label} has no column {some(unknown)} to ignore. It has {some(source.names)}."
        )
    return [name for name in source.names if name not in ignore]


def as_text(cell: object) -> str:
    """A label as it was written, also where all of a column's happen to be numbers."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def stamp(cell: object) -> str | None:
    """A row's time as it was written."""
    return None if str(cell) in ("None", "nan") else as_text(cell)


def _is_category(source: Source, name: str, values: np.ndarray) -> bool:
    """Whether a text column has a few levels that recur, unlike a time or a batch's name."""
    distinct, sample = len(set(values)), values[:: len(values) // 200 + 1]
    advice = f"Or pass --ignore {name!r}."
    if name in source.problems and (
        distinct > MAX_LEVELS or np.mean([cell[-1].isdigit() for cell in sample]) > 0.8
    ):
        raise FormatError(f"{source.label}: {source.problems[name]} {advice}")
    if any(_DATE_OR_TIME.search(cell) for cell in sample):
        return False
    if distinct > min(MAX_LEVELS, len(values) // 5):
        if all(_WITH_UNIT.fullmatch(cell) for cell in sample):
            raise FormatError(
                f"{source.label}: column {name!r} holds text such as {values[0]!r}. "
                f"Write numbers alone. {advice}"
            )
        return False
    return distinct == 1 or int(np.count_nonzero(values[1:] != values[:-1])) >= distinct


def _missing(column: np.ndarray) -> np.ndarray:
    return np.array([cell is None for cell in column], bool) if column.dtype == object else np.isnan(column)


def folded(name: str) -> str:
    return " ".join(name.casefold().split())
