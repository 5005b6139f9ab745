"""The episode of each row of a table, by one column or several."""

from typing import Any

import numpy as np

from rlkit_converters.reading.containers.tables.cells import Block
from rlkit_converters.reading.tables.names import Plan
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import root

_AGENTS = ("agent_index", "agent_id")


class Ids:
    """Sees every block once. RLlib gives all agents of an episode one id, so those are told apart too."""

    def __init__(self, plan: Plan, unit: str) -> None:
        self._names, self._unit = plan.columns.get("episode", []), unit
        self._agent = next(
            (name for name in _AGENTS if name in plan.columns and self._names == ["eps_id"]), None
        )
        self._numbers: dict[Any, int] = {}
        self._parts: list[np.ndarray] = []

    def add(self, block: Block) -> None:
        if not self._names:
            return
        columns = [self._cells(block, name) for name in self._names]
        agents = block.columns.get(self._agent or "")
        has_agents = agents is not None and agents.present.all()
        keys = zip(
            *columns,
            self._cells(block, self._agent) if has_agents else [None] * len(block.places),
            strict=True,
        )
        try:
            numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in keys]
        except TypeError:
            raise FormatError("its episode column holds lists or dicts. Use a number or text.") from None
        self._parts.append(np.array(numbers, np.int32))

    def column(self) -> dict[str, np.ndarray]:
        """Under its name; nothing if the table has none."""
        if not self._names:
            return {}
        keys = list(self._numbers)
        if len({key[-1] for key in keys}) == 1:
            keys = [key[:-1] if len(key) > 2 else key[0] for key in keys]
        return {"episode": np.fromiter(keys, object, len(keys))[np.concatenate(self._parts)]}

    def _cells(self, block: Block, name: Any) -> list[Any]:
        cells = next((cells for path, cells in block.columns.items() if root(path) == name), None)
        if cells is None or not cells.present.all():
            place = block.places[0 if cells is None else cells.present.argmin()]
            raise FormatError(f"{self._unit} {place} has no '{name}'. Give every row its episode.")
        values = cells.values.tolist() if isinstance(cells.values, np.ndarray) else cells.values
        return [value if value == value else None for value in values]
