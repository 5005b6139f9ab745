"""A table with one step in each row, as a log. A first pass finds the type of each column."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import joined
from rlkit_converters.reading.containers.packed import unpacked
from rlkit_converters.reading.containers.tables.cells import Block, Cells, Kind, are_counts, unfolded
from rlkit_converters.reading.evidence import matrix
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.pipeline import read_logs
from rlkit_converters.reading.records import NO_STEPS, Items
from rlkit_converters.reading.tables.arrangement import Arrangement
from rlkit_converters.reading.tables.assembly import as_episode
from rlkit_converters.reading.tables.cursor import Column, Cursor
from rlkit_converters.reading.tables.ids import Ids
from rlkit_converters.reading.tables.names import NUMERIC, Plan, make_plan
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS
from rlkit_data.errors import FormatError
from rlkit_data.system.wording import some
from rlkit_schemas.fields import nest, root

_BYTES_A_ROW = 16  # At least this much is kept of every row.
_KEPT_BYTES = 64 << 20  # A smaller table is read only once more.
_FLAGS = (*END_FLAGS, "episode_starts")
_IN_MEMORY = (*_FLAGS, "rewards", "step")
"""Layouts look at all of these, so they are kept from the first pass."""


def read_steps(
    path: Path,
    names: Sequence[str],
    blocks: Callable[[], Iterator[Block]],
    options: ReadOptions,
    budget: Budget,
    from_text: bool = True,
    problems: Mapping[str, str] | None = None,
    from_batches: bool = False,
) -> Items:
    """
    Args:
        names: of all columns.
        blocks: reads the table from its start.
        from_text: numbers have no dtype of their own, and the places of a block are lines, not rows.
        problems: for columns that could not be read as numbers, why.
        from_batches: the rows are RLlib's, and in order whatever its `t` says.
    """
    unit = "line" if from_text else "row"
    if (first := next(blocks(), None)) is None:
        raise FormatError(NO_STEPS)
    plan = make_plan(names, options.renames, lambda name: not from_batches and _counts(first, name))
    numeric = {column for role in NUMERIC for column in plan.columns.get(role, ())}
    for column, problem in (problems or {}).items():
        if column in numeric or [column] == plan.columns.get("step"):
            raise FormatError(problem)
    unpack = partial(unpacked, budget=budget, trusted=options.trust_pickle)

    def read() -> Iterator[Block]:
        return (unfolded(block, numeric, unit, unpack) for block in blocks() if len(block.places))

    survey = _Survey(plan, unit, budget)
    for block in read():
        survey.add(block)
    arrangement = Arrangement(plan, survey.kinds, survey.count, unit, options.flags.get("action-space"))
    yield from read_logs(
        path,
        [
            Log(
                survey.columns(arrangement, read),
                replace(options, renames={}),
                budget,
                sources={name: some(columns, 3) for name, columns in plan.columns.items()},
                layouts=("batches",) if from_batches else (),
                is_table=True,
                finish=partial(as_episode, arrangement),
            )
        ],
    )
    yield from (*map(Note, plan.notes), *arrangement.remarks)


class _Survey:
    """Sees every block once, and keeps a few bytes for each row."""

    def __init__(self, plan: Plan, unit: str, budget: Budget) -> None:
        self.kinds: dict[str, Kind] = {}
        self.count = 0
        self._plan, self._budget, self._ids = plan, budget, Ids(plan, unit)
        self._kept: list[Block] = []
        self._acted: dict[str, list[np.ndarray]] = {
            name: [] for name in ACTION_FIELDS if name in plan.columns
        }

    def add(self, block: Block) -> None:
        self.count += len(block.places)
        self._budget.check_piece(f"a table of over {self.count:,} rows", _BYTES_A_ROW * self.count)
        self._ids.add(block)
        for path, cells in block.columns.items():
            self.kinds.setdefault(path, Kind()).add(cells)
        self._kept.append(Block(self._of(block, _IN_MEMORY), block.places))
        for name, parts in self._acted.items():
            given = map(_given, self._of(block, [name]).values())
            parts.append(np.any([np.zeros(len(block.places), bool), *given], axis=0))

    def columns(self, arrangement: Arrangement, blocks: Callable[[], Iterator[Block]]) -> dict[str, Any]:
        sizes = {path: self.count * arrangement.row_bytes(path) for path in arrangement.sources}
        is_small = sum(sizes.values()) <= _KEPT_BYTES and all(kind.regular for kind in self.kinds.values())
        cursor = Cursor(lambda: map(arrangement.rows, blocks()), keep=is_small or len(self._kept) == 1)
        columns: dict[str, Any] = {}
        for path in arrangement.sources:
            if path not in _IN_MEMORY:
                shape = (self.count, *arrangement.row_shape(path))
                columns[path] = Column(shape, sizes[path], partial(cursor.read, path))
                if path in self._acted:
                    columns[path].empty_rows = ~np.concatenate(self._acted[path])
                continue
            field = columns[path] = joined([arrangement.field(path, block) for block in self._kept])
            if path in _FLAGS and field.values.dtype != object:  # An empty flag is false.
                columns[path] = np.nan_to_num(field.values)
        return nest(columns) | self._ids.column()

    def _of(self, block: Block, roles: Sequence[str]) -> dict[str, Any]:
        names = {name for role in roles for name in self._plan.columns.get(role, ())}
        return {path: cells for path, cells in block.columns.items() if root(path) in names}


def _given(cells: Cells) -> np.ndarray:
    """[rows] bool: present, and not NaN."""
    given, values = cells.present.copy(), matrix(cells.values)
    given[cells.present] = True if values is None else (values == values).any(axis=1)
    return given


def _counts(block: Block, name: str) -> bool:
    return name in block.columns and are_counts(block.columns[name].values)
