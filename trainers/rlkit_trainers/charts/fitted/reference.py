"""Reading the in-control rows that a chart is fitted to."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from rlkit_data.errors import FormatError
from rlkit_data.system.wording import counted, some
from rlkit_trainers.charts.fitted.reading.labels import Labels, stretches
from rlkit_trainers.charts.fitted.reading.sources import Cells, Source
from rlkit_trainers.charts.fitted.reading.variables import Variables, kept_columns
from rlkit_trainers.charts.settings import MAX_REFERENCE_ROWS, MAX_VARIABLES

MIN_ROWS = 60
WILD = 12  # times the range of a variable's middle 96%, which is 50 standard deviations of a normal one.
_KEPT_ROWS, _KEPT_CELLS, _STRETCH = 200_000, 6_000_000, 500  # What is held of a long reference, in stretches.
_CONTEXT = 100  # Rows that are kept before a recorded fault, for its level and forecast to start from.


def check_enough(source: Source, rows: int, which: str = "") -> None:
    if rows < MIN_ROWS:
        raise FormatError(
            f"{source.label} has {counted(rows, 'usable row')} of {counted(len(source.names), 'column')}"
            f"{which}. A chart needs at least {MIN_ROWS} rows, each one observation, and should have "
            "thousands."
        )


@dataclass(frozen=True)
class Reference:
    """
    Attributes:
        label: for messages.
        num_rows: in the source.
        rows: [N, d], encoded. Rows that are left out are NaN, as is one between the stretches of a long file.
        faults: for each that is labelled, its encoded rows and those before it, and how many those are.
    """

    label: str
    num_rows: int
    variables: Variables
    rows: np.ndarray
    faults: list[tuple[np.ndarray, int]]
    notes: list[str]
    warnings: list[str]

    @property
    def numeric(self) -> np.ndarray:
        """[d] bool."""
        return np.array([self.variables.levels[owner] is None for owner in self.variables.owners])


def read_reference(source: Source, ignore: Collection[str], labels: Labels | None = None) -> Reference:
    if source.num_rows is None:
        raise FormatError(
            f"{source.label} is read as it comes, but a reference is read twice. Give its path."
        )
    check_enough(source, source.num_rows)
    names = kept_columns(source, [*ignore, labels.name] if labels else ignore)
    _check_width(source, len(names))
    every = math.ceil(source.num_rows / min(_KEPT_ROWS, _KEPT_CELLS // max(len(names), 1)))
    cells = _stretches_of(source, [*names, labels.name] if labels else names, every)
    notes = []
    if labels:
        faulty, notes = labels.faulty(cells.pop(labels.name)), labels.conclude()
        check_enough(source, int((~faulty).sum()), ", labelled faults aside")
        notes.append(f"{labels.name!r} labels {counted(int(faulty.sum()), 'row')} as faults, to be left out")
    else:
        faulty = np.zeros(len(cells[names[0]]) if names else 0, bool)
    variables, found = Variables.find(source, {name: column[~faulty] for name, column in cells.items()})
    _check_width(source, len(variables.owners))
    most = max(_KEPT_CELLS // len(variables.owners), 2 * MAX_REFERENCE_ROWS)  # Categories widen it.
    rows, faulty = variables.encode({name: column[:most] for name, column in cells.items()}), faulty[:most]
    faults = recorded_faults(rows, faulty)
    notes = [*source.notes, *found, *notes, *_remarks(source, variables, rows[~faulty])]
    if len(rows) < source.num_rows:
        notes.append(f"{len(rows):,} of the {source.num_rows:,} rows are used, which is plenty")
    rows[faulty] = np.nan
    if every > 1:
        rows = np.insert(rows, slice(0, None, _STRETCH), np.nan, axis=0)
    warnings = [*source.warnings, *_set_wild_rows_aside(source, variables, rows)]
    if variables.time and _runs_backwards(cells[variables.time]):
        warnings.append(
            f"{source.label} has its newest rows first, by {variables.time!r}, but a chart takes rows in "
            "their order of time. Sort this file, and those to monitor, from the oldest."
        )
    check_enough(source, int((~np.isnan(rows).all(axis=1)).sum()))
    return Reference(source.label, source.num_rows, variables, rows, faults, notes, warnings)


def recorded_faults(rows: np.ndarray, faulty: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """As `Reference.faults`."""
    return [
        (rows[max(start - _CONTEXT, 0) : stop].copy(), min(start, _CONTEXT))
        for start, stop in stretches(faulty).tolist()
    ]


def _stretches_of(source: Source, names: list[str], every: int) -> Cells:
    parts, seen = [], 0
    for cells in source.read(names) if names else ():
        count = len(cells[names[0]])
        kept = np.arange(seen, seen + count) // _STRETCH % every == 0
        parts.append({name: column[kept] for name, column in cells.items()})
        seen += count
    return {name: _joined([part[name] for part in parts]) for name in names}


def _remarks(source: Source, variables: Variables, rows: np.ndarray) -> list[str]:
    """Notes on missing cells and on variables that never change. Refuses rows in which none does."""
    varies, owners, notes = np.nanmax(rows, axis=0) > np.nanmin(rows, axis=0), variables.owners, []
    if not varies.any():
        raise FormatError(f"{source.label}: no variable ever changes. Give rows of the process as it runs.")
    changing = {owner for owner, changes in zip(owners, varies, strict=True) if changes}
    if constant := [repr(name) for name in variables.levels if name not in changing]:
        notes.append(f"Constant, so that any change alarms: {some(constant)}. Name a label with --labels")
    if missing := sum(np.isnan(rows[:, owners.index(name)]).sum() for name in variables.levels):
        notes.append(f"{counted(int(missing), 'missing cell')} filled in from the rest of the row")
    return notes


def _runs_backwards(times: np.ndarray) -> bool:
    try:
        return datetime.fromisoformat(times[0]) > datetime.fromisoformat(times[-1])
    except (TypeError, ValueError):  # Only ISO dates have one reading.
        return False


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


def _set_wild_rows_aside(source: Source, variables: Variables, rows: np.ndarray) -> list[str]:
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
