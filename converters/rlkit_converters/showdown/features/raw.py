"""The `raw` features: everything that the viewer knows, with the dex's facts about it."""

from functools import reduce

import numpy as np

from rlkit_converters.showdown.dex import STATS, TYPES
from rlkit_converters.showdown.features.blocks import MOVES, POSITIONS, SLOT_LETTERS, VIEWS, Block
from rlkit_converters.showdown.features.snapshot import (
    BATTLE_COLUMNS,
    SIDE_COLUMNS,
    SLOT_COLUMNS,
    STATUSES,
    Snapshots,
)
from rlkit_converters.showdown.features.tables import MOVE_COLUMNS, SPECIES_COLUMNS, Tables

_PLAIN = ("level", "hp", "status_turns", "terastallized", "revealed", "active", "picked", "stats_known")
_STAT_NAMES = tuple(f"stat.{stat}" for stat in (*STATS[1:], STATS[0]))
_TYPE_NAMES = tuple(f"type.{type}" for type in TYPES[:-1])
_TERA_NAMES = tuple(f"tera.{type}" for type in TYPES)
_STATUS_NAMES = tuple(f"status.{status}" for status in STATUSES)


def _one_hot_rows(size: int, missing: float) -> np.ndarray:
    return np.vstack([np.eye(size), np.full(size, missing)]).astype(np.float32)


_TYPE_ROWS = _one_hot_rows(len(TYPES), 0)[:, :-1].copy()
_TERA_ROWS = _one_hot_rows(len(TYPES), -1)
_STATUS_ROWS = _one_hot_rows(len(STATUSES), 0)


def raw_blocks(snapshots: Snapshots, tables: Tables) -> list[Block]:
    def look_up(table: np.ndarray, column: str) -> np.ndarray:
        return table.take(snapshots.column(column).astype(np.intp), axis=0)

    types = reduce(np.maximum, (look_up(_TYPE_ROWS, f"type_{n}") for n in (1, 2, 3)))
    pokemon: dict[str | tuple[str, ...], np.ndarray] = {
        ("species_id", "item_id", "ability_id"): snapshots.span("species", 3),
        **{name: snapshots.column(name) for name in (*_PLAIN, "gender")},
        "fainted": snapshots.column("hp") == 0,
        _STAT_NAMES: snapshots.span(STATS[1], len(STATS)),
        SPECIES_COLUMNS: look_up(tables.species, "species"),
        _STATUS_NAMES: look_up(_STATUS_ROWS, "status"),
        _TYPE_NAMES: types,
        _TERA_NAMES: look_up(_TERA_ROWS, "tera_type"),
    }
    moves: dict[str | tuple[str, ...], np.ndarray] = {
        "move_id": snapshots.moves,
        "pp": np.where(snapshots.moves > 0, snapshots.pp, -1),
        MOVE_COLUMNS: tables.moves.take(snapshots.moves, axis=0),
    }
    return [
        Block([], {BATTLE_COLUMNS: snapshots.battle}),
        Block([VIEWS], {SIDE_COLUMNS: snapshots.sides}),
        Block([VIEWS, SLOT_LETTERS], {SLOT_COLUMNS: snapshots.slots}),
        Block([VIEWS, POSITIONS], pokemon, snapshots.present),
        Block([VIEWS, POSITIONS, MOVES], moves),
    ]
