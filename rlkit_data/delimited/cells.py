"""What the cells of a column are: whole numbers, numbers with either decimal mark, flags or text."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

MISSING = ("", "na", "n/a", "#n/a", "#na", "<na>", "null", "none", "-", "?")
FLAGS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso"), False),
}
OTHER_MARK = {".": ",", ",": "."}
_MINUS = "\u2212"


def _number(mark: str) -> str:
    groups = rf"[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[mark]} '\xa0\u202f][0-9]{{3}})+"
    digits = rf"(?:(?:{groups}|[0-9]+)(?:[{mark}][0-9]+|\.)?|[{mark}][0-9]+)"
    return rf"(?i)^[-+{_MINUS}]?(?:{digits}(?:e[-+{_MINUS}]?[0-9]+)?|nan|inf|infinity)$"


_NUMBERS = {mark: re.compile(_number(mark)) for mark in OTHER_MARK}


def is_value(cell: str) -> bool:
    """Whether it is a number, with either decimal mark, or a flag."""
    return any(number.match(cell) for number in _NUMBERS.values()) or cell.lower() in FLAGS


def is_text(cell: str) -> bool:
    return not is_value(cell) and cell.lower() not in MISSING


@dataclass(frozen=True)
class Column:
    """One column of a table, judged by all of its cells.

    Attributes:
        dtype: Int64, Float64, Boolean or String. A column with no value is Float64.
        values: how many cells are not missing.
        numbers: how many cells of a text column are numbers all the same.
        problem: why a text column is not numeric, naming the line, the cell and the fix.
    """

    name: str
    dtype: type[pl.DataType]
    values: int
    numbers: int = 0
    problem: str | None = None

    def parse(self, cells: pl.Series, mark: str) -> pl.Series:
        if self.dtype == pl.String:
            return cells.replace("", None)
        if self.dtype == pl.Boolean:
            return cells.str.to_lowercase().replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
        return cells.cast(pl.Int64, strict=False) if self.dtype == pl.Int64 else _floats(cells, mark)


@dataclass
class Survey:
    """What has been seen of one column.

    Attributes:
        words: whether a word such as `none` stands in a cell, where it may or may not mean a gap.
        misfits: for each decimal mark, the first cell that it cannot read.
        marked: for each mark, the first cell that has it between digits while either mark reads them all.
    """

    name: str
    values: int = 0
    numbers: int = 0
    flags: int = 0
    whole: bool = True
    words: bool = False
    marked: dict[str, tuple[int, str]] = field(default_factory=dict)
    misfits: dict[str, tuple[int, str]] = field(default_factory=dict)
    first_comma: tuple[int, str] | None = None
    too_long: tuple[int, str] | None = None

    def add(self, cells: pl.Series, lines: np.ndarray) -> None:
        def first(chosen: pl.Series) -> tuple[int, str] | None:
            rows = chosen.arg_true()
            return (int(lines[rows[0]]), cells[rows[0]]) if len(rows) else None

        plain = cells.cast(pl.Float64, strict=False).is_not_null()
        given = numeric = plain
        if not plain.all():
            lowered = cells.str.to_lowercase()
            given = ~lowered.is_in(MISSING)
            self.words = self.words or bool((~given & (cells != "")).any())
            self.flags += int(lowered.is_in(list(FLAGS)).sum())
            self.first_comma = self.first_comma or first(cells.str.contains(",", literal=True))
        for mark in OTHER_MARK:
            if mark == "." and plain.all():
                continue
            if mark not in self.misfits or not plain.all():
                read = _floats(cells, mark).is_not_null()
                numeric = numeric | read
                if misfit := first(given & ~read):
                    self.misfits.setdefault(mark, misfit)
        for mark in () if self.misfits else OTHER_MARK.keys() - self.marked.keys():
            if cell := first(cells.str.contains(f"[{mark}][0-9]")):
                self.marked[mark] = cell
        self.values += int(given.sum())
        self.numbers += int(numeric.sum())
        if self.whole and (overflow := first(given & cells.cast(pl.Int64, strict=False).is_null())):
            self.whole = bool((~given | cells.str.contains("^[-+]?[0-9]+$")).all())
            self.too_long = self.too_long or overflow

    def conclude(self, mark: str, certain: bool) -> Column:
        if self.flags and self.flags == self.values:
            return Column(self.name, pl.Boolean, self.values)
        if self.whole and self.too_long:  # An identifier: as a float it would lose digits.
            misfit, cause = self.too_long, "has too many digits for a whole number. Write it with an exponent"
        elif len(self.misfits) == 2:
            misfit, cause = max(self.misfits.values()), "is not a number. Correct or empty the cell"
            if is_value(misfit[1]) and misfit[1].lower() not in FLAGS:
                cause = "has another decimal mark than the cells above. Use one mark throughout"
        elif mark in self.misfits:
            misfit = self.misfits[mark]
            cause = f"does not have the file's decimal mark. Use '{mark}' for all, or choose with --decimal"
        elif self.first_comma and not certain:
            misfit = self.first_comma
            cause = "may have a decimal or a thousands comma. Choose with --decimal comma or --decimal point"
        else:
            return Column(self.name, pl.Int64 if self.whole and self.values else pl.Float64, self.values)
        problem = f"line {misfit[0]}, column '{self.name}': '{misfit[1][:40]}' {cause}."
        return Column(self.name, pl.String, self.values, self.numbers, problem)


def _floats(cells: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    other = OTHER_MARK[mark]
    if cells.str.contains(other, literal=True).any():
        plain = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True).alias(cells.name)
    else:
        pointed = cells if mark == "." else cells.str.replace(",", ".", literal=True)
        plain = pointed.cast(pl.Float64, strict=False)
    if not plain.null_count():
        return plain
    changes = {**dict.fromkeys(f"{other} '\xa0\u202f", ""), mark: ".", _MINUS: "-"}
    tidied = cells.str.replace_many(list(changes), list(changes.values())).cast(pl.Float64, strict=False)
    return tidied.zip_with(cells.str.contains(_NUMBERS[mark].pattern), plain)
