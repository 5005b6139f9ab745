"""Reading a table with one step in each row, in two passes: to find the episodes, then to gather them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from rlkit_converters.reading.containers.tables.arrangement import Arrangement, Rows
from rlkit_converters.reading.containers.tables.assembly import Assembly
from rlkit_converters.reading.containers.tables.cells import Block, Kind, are_counts, unfolded
from rlkit_converters.reading.containers.tables.grouping import Grouping
from rlkit_converters.reading.containers.tables.names import NUMERIC, make_plan
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.records import Items, read_each
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode
from rlkit_data.errors import FormatError

_BYTES_A_ROW = 16  # Kept of every row between the passes.

Pieces = list[tuple[Rows, np.ndarray]]
"""Blocks, each with the positions in it of one episode's rows."""


def read_steps(
    path: Path,
    names: Sequence[str],
    blocks: Callable[[], Iterator[Block]],
    options: ReadOptions,
    budget: Budget,
    from_text: bool = True,
    problems: Mapping[str, str] | None = None,
) -> Items:
    """Only episodes that are begun and not yet given are in memory.

    Args:
        names: of all columns.
        blocks: reads the table from its start.
        from_text: numbers have no dtype of their own, and the places of a block are lines, not rows.
        problems: for columns that could not be read as numbers, why.
    """
    unit = "line" if from_text else "row"
    if (first := next(blocks(), None)) is None:
        raise FormatError("it holds no steps. Log or export it again.")
    plan = make_plan(names, options.renames, lambda name: _counts(first, name))
    numeric = {column for role in NUMERIC for column in plan.columns.get(role, ())}
    for column, problem in (problems or {}).items():
        if column in numeric or [column] == plan.columns.get("step"):
            raise FormatError(problem)
    kinds: dict[str, Kind] = {}
    grouping, count = Grouping(plan, unit), 0
    for block in (unfolded(block, numeric, unit) for block in blocks()):
        count += len(block.places)
        budget.check_piece(f"a table of over {count:,} rows", _BYTES_A_ROW * count)
        grouping.add(block)
        for name, cells in block.columns.items():
            kinds.setdefault(name, Kind()).add(cells)
    numbers, ids = grouping.finish(options.time_limit)
    arrangement = Arrangement(plan, kinds, count, from_text)
    budget.check_piece("its longest episode", int(np.bincount(numbers).max()) * arrangement.row_bytes)
    assembly = Assembly(arrangement, unit)

    def read(part: tuple[int, Pieces]) -> Iterator[Episode | Note]:
        number, pieces = part
        return assembly.episode(Rows.gathered(pieces), {} if ids is None else {"episode": ids[number]})

    arranged = (arrangement.rows(unfolded(block, numeric, unit)) for block in blocks())
    parts = enumerate(_episodes(arranged, numbers))
    yield from read_each(path, ((part[0] if ids is None else ids[part[0]], part) for part in parts), read)
    yield from map(Note, [*plan.notes, *arrangement.notes])


def _counts(block: Block, name: str) -> bool:
    return name in block.columns and are_counts(block.columns[name].values)


def _episodes(blocks: Iterator[Rows], numbers: np.ndarray) -> Iterator[Pieces]:
    """The rows of episode 0, 1 and so on, each as soon as it is complete."""
    missing, start, due = np.bincount(numbers), 0, 0
    begun: dict[int, Pieces] = {}
    for rows in blocks:
        here = numbers[start : start + len(rows.places)]
        start += len(rows.places)
        order = np.argsort(here, kind="stable")
        for first, stop in pairwise([*np.flatnonzero(np.diff(here[order], prepend=-1)), len(here)]):
            number = int(here[order[first]])
            begun.setdefault(number, []).append((rows, order[first:stop]))
            missing[number] -= stop - first
        while due < len(missing) and not missing[due]:
            yield begun.pop(due)
            due += 1
    if start != len(numbers):
        raise FormatError("it changed while it was read. Wait until it is written, and run with --replace.")
