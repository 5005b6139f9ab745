"""Which episode each row of a table belongs to."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.tables.cells import Block, Cells
from rlkit_converters.reading.containers.tables.names import Plan
from rlkit_converters.reading.cutting import cut_at_limit
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS
from rlkit_data.episode.arrays import as_numeric
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import root

_NUMBERED = re.compile(r"(\D*)([0-9]{1,18})")


class Grouping:
    """Sees every block once, and keeps a few bytes for each row."""

    def __init__(self, plan: Plan, unit: str) -> None:
        self._plan, self._unit = plan, unit
        self._numbers: dict[Any, int] = {}
        self._parts: dict[str, list[np.ndarray]] = {}
        self._last_step = -np.inf

    def add(self, block: Block) -> None:
        if "episode" in self._plan.columns:
            self._parts.setdefault("number", []).append(self._numbered(block))
            return
        steps = np.append(self._last_step, self._scalars(block, "step", np.nan))
        self._last_step = steps[-1]
        parts = {
            "end": np.any([self._scalars(block, flag, 0) != 0 for flag in END_FLAGS], axis=0),
            "start": (self._scalars(block, "episode_starts", 0) != 0) | (np.diff(steps) < 0),
            "acted": np.any(
                [np.zeros(len(block.places)), *(c.present for c in self._cells(block, ACTION_FIELDS))], 0
            ),
        }
        for name, part in parts.items():
            self._parts.setdefault(name, []).append(part)

    def finish(self, time_limit: int | None) -> tuple[np.ndarray, list[Any] | None]:
        """For each row the number of its episode, and the id of each episode if the table has ids."""
        rows = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        if "number" not in rows:
            return self._by_flags(rows, time_limit), None
        numbers, ids = rows["number"], list(self._numbers)
        if (np.diff(numbers) < 0).any() and (
            keys := _sort_keys(ids)
        ):  # Interleaved, so the ids give the order.
            order = sorted(range(len(ids)), key=keys.__getitem__)
            return np.argsort(order).astype(np.int32)[numbers], [ids[number] for number in order]
        return numbers, ids

    def _by_flags(self, rows: Mapping[str, np.ndarray], time_limit: int | None) -> np.ndarray:
        ends = rows["end"].copy()
        # A row without an action holds the final state of the episode above it.
        late = np.flatnonzero(ends[:-1] & ~rows["acted"][1:] & ~rows["start"][1:])
        ends[late], ends[late + 1] = False, True
        ends[:-1] |= rows["start"][1:]
        ends[-1] = True
        if self._plan.columns.keys().isdisjoint(("truncations", "dones", "step", "episode_starts")):
            ends = cut_at_limit(ends, time_limit if rows["acted"].all() else None)
        return np.cumsum(ends, dtype=np.int32) - ends

    def _numbered(self, block: Block) -> np.ndarray:
        """In the order of first appearance."""
        columns, numbers = [], self._numbers
        for name in self._plan.columns["episode"]:
            cells = next((c for path, c in block.columns.items() if root(path) == name), None)
            if cells is None or not cells.present.all():
                place = block.places[0 if cells is None else cells.present.argmin()]
                raise FormatError(f"{self._unit} {place} has no '{name}'. Give every row its episode.")
            columns.append(cells.values.tolist() if isinstance(cells.values, np.ndarray) else cells.values)
        ids = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
        try:
            return np.array(
                [numbers.setdefault(key if key == key else None, len(numbers)) for key in ids], np.int32
            )
        except TypeError:
            raise FormatError("its episode column holds lists or dicts. Use a number or text.") from None

    def _cells(self, block: Block, roles: Sequence[str]) -> list[Cells]:
        names = {name for role in roles for name in self._plan.columns.get(role, ())}
        return [cells for path, cells in block.columns.items() if root(path) in names]

    def _scalars(self, block: Block, role: str, absent: float) -> np.ndarray:
        rows = np.full(len(block.places), absent, float)
        for cells in self._cells(block, [role]):
            if (values := as_numeric(cells.values)) is not None and values.size == len(values):
                rows[cells.present] = values.ravel()
        return rows


def _sort_keys(ids: list[Any]) -> list[Any] | None:
    """None unless the ids are numbers, or one word and a number. Random ids have no order to restore."""
    if all(isinstance(key, int | float) for key in ids):
        return ids
    matches = [_NUMBERED.fullmatch(key) if isinstance(key, str) else None for key in ids]
    if all(matches) and len({match[1] for match in matches if match}) == 1:
        return [int(match[2]) for match in matches if match]
    return None
