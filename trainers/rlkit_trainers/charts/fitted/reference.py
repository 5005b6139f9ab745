"""Reading the in-control rows that a chart is fitted to."""

import math
from collections.abc import Collection

import numpy as np

from rlkit_data.errors import FormatError
from rlkit_data.system.wording import counted
from rlkit_trainers.charts.fitted.sources import Source
from rlkit_trainers.charts.fitted.variables import Variables, kept_columns
from rlkit_trainers.charts.settings import MAX_REFERENCE_ROWS, MAX_VARIABLES

MIN_ROWS = 60
WILD = 12  # times the range of a variable's middle 96%, which is 50 standard deviations of a normal one.
_KEPT_ROWS, _KEPT_CELLS, _STRETCH = 200_000, 6_000_000, 500  # What is held of a long reference, in stretches.


def check_enough(source: Source, rows: int) -> None:
    if rows < MIN_ROWS:
        raise FormatError(
            f"{source.label} has {counted(rows, 'usable row')} of {counted(len(source.names), 'column')}. "
            f"A chart needs at least {MIN_ROWS} rows, each one observation, and should have thousands."
        )


def read_reference(source: Source, ignore: Collection[str]) -> tuple[Variables, np.ndarray, list[str]]:
    """The variables, their encoded rows, and notes. Of a long file, stretches with NaN between them."""
    check_enough(source, source.num_rows)
    names = kept_columns(source, ignore)
    _check_width(source, len(names))
    every = math.ceil(source.num_rows / min(_KEPT_ROWS, _KEPT_CELLS // max(len(names), 1)))
    parts, seen = [], 0
    for cells in source.read(names) if names else ():
        count = len(cells[names[0]])
        kept = np.arange(seen, seen + count) // _STRETCH % every == 0
        parts.append({name: column[kept] for name, column in cells.items()})
        seen += count
    cells = {name: _joined([part[name] for part in parts]) for name in names}
    variables, notes = Variables.find(source, cells)
    _check_width(source, len(variables.owners))
    most = max(_KEPT_CELLS // len(variables.owners), 2 * MAX_REFERENCE_ROWS)  # Categories widen it.
    rows = variables.encode({name: column[:most] for name, column in cells.items()})
    if not (np.nanmax(rows, axis=0) > np.nanmin(rows, axis=0)).any():
        raise FormatError(f"{source.label}: no variable ever changes. Give rows of the process as it runs.")
    if missing := sum(np.isnan(rows[:, variables.owners.index(name)]).sum() for name in variables.levels):
        notes.append(f"{counted(int(missing), 'missing cell')} filled in from the rest of the row")
    if len(rows) < source.num_rows:
        notes.append(f"{len(rows):,} of the {source.num_rows:,} rows are used, which is plenty")
    return variables, np.insert(rows, slice(0, None, _STRETCH), np.nan, axis=0) if every > 1 else rows, notes


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """A part of a text column in which every cell is missing comes as numbers."""
    text = any(part.dtype == object for part in parts)
    return np.concatenate(
        [np.full(len(part), None) if text and part.dtype != object else part for part in parts]
    )


def _check_width(source: Source, width: int) -> None:
    if width > MAX_VARIABLES:
        raise FormatError(
            f"{source.label} has {width:,} variables, counting each level of a category, and a chart takes "
            f"at most {MAX_VARIABLES:,}. Each row must be one observation. Leave some out with --ignore."
        )


def set_wild_rows_aside(source: Source, variables: Variables, rows: np.ndarray) -> list[str]:
    """Blank the rows with a value absurdly far from the others, if they are few. Returns any warning.

    A row of totals, or a sensor's code for an error, would widen the limits until no fault could pass them.
    """
    low, high = np.nanquantile(rows, [0.02, 0.98], axis=0)
    reach = np.where(high > low, WILD * (high - low), np.inf)
    wild = (rows < low - reach) | (rows > high + reach)
    if not (count := int(wild.any(axis=1).sum())):
        return []
    row, column = np.argwhere(wild)[0]
    found = (
        f"{source.label} has {counted(count, 'row')} with a value far from all the usual ones, such as "
        f"{rows[row, column]:g} in {variables.owners[column]!r}."
    )
    if count > max(3, len(rows) // 1000):
        return [f"{found} They count as normal, and widen the limits. If they are errors, empty those cells."]
    rows[wild.any(axis=1)] = np.nan
    return [f"{found} Such rows are left out, as totals or errors."]
