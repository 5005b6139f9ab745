"""The dex as arrays indexed by an entry's number. Row 0 (not in the dex) and row -1 (not known) hold -1."""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from rlkit_converters.showdown.dex import STATS, TYPES, Move, load_dex

MOVE_TRAITS = (
    *("contact", "sound", "heal", "drains", "recoil", "charge", "recharge", "rampage", "binds", "protects"),
    *("pivots", "phazes", "raises_user", "lowers_user", "lowers_target", "inflicts_status", "flinches"),
    "sets_field",
)
_TARGET_GROUPS = {
    "one": ("normal", "any", "adjacentFoe", "randomNormal", "scripted"),
    "foes": ("allAdjacentFoes",),
    "everyone": ("allAdjacent",),
    "own_side": ("self", "adjacentAlly", "adjacentAllyOrSelf", "allies", "allySide", "allyTeam"),
}
MOVE_COLUMNS = (
    *("power", "accuracy", "priority", "hits", "physical", "special", "status"),
    *(f"type.{type}" for type in TYPES[:-1]),
    *(f"target.{group}" for group in _TARGET_GROUPS),
    *MOVE_TRAITS,
)
SPECIES_COLUMNS = ("weight", *(f"base.{stat}" for stat in STATS))


class Tables:
    def __init__(self, generation: int) -> None:
        self.dex = dex = load_dex(generation)
        self.species = _table([species.weight, *species.base_stats] for species in dex.all_species.values())
        self.moves = _table(_move_row(move) for move in dex.all_moves.values())
        types = (TYPES.index(move.type) if move.type in TYPES else -1 for move in dex.all_moves.values())
        self.move_types = np.array([-1, *types, -1])
        self.level_damage = (
            _table(["level_damage" in move.traits] for move in dex.all_moves.values())[:, 0] > 0
        )
        # [attacking type, defending type], with a last row and column of 1 for "no type".
        self.chart = np.ones((len(TYPES) + 1, len(TYPES) + 1), np.float32)
        for attack, row in dex.type_chart.items():
            for defense, multiplier in row.items():
                if attack in TYPES and defense in TYPES:
                    self.chart[TYPES.index(attack), TYPES.index(defense)] = multiplier

    def move_column(self, name: str) -> np.ndarray:
        return self.moves[:, MOVE_COLUMNS.index(name)]

    def by_move(self, values: Mapping[str, float], default: float) -> np.ndarray:
        return _lookup(list(self.dex.all_moves), values, default)

    def by_item(self, values: Mapping[str, float], default: float) -> np.ndarray:
        return _lookup(list(self.dex.all_items), values, default)

    def by_ability(self, values: Mapping[str, float], default: float) -> np.ndarray:
        return _lookup(list(self.dex.ability_numbers), values, default)


@cache
def load_tables(generation: int) -> Tables:
    return Tables(generation)


def _lookup(ids: list[str], values: Mapping[str, float], default: float) -> np.ndarray:
    table = np.array([default, *(values.get(id, default) for id in ids), default])
    return table.astype(np.float32) if table.dtype.kind == "f" else table


def _table(rows: Iterable[list[float]]) -> np.ndarray:
    return np.pad(np.array(list(rows), np.float32), ((1, 1), (0, 0)), constant_values=-1)


def _move_row(move: Move) -> list[float]:
    return [
        *(move.power, move.accuracy, move.priority, move.hits),
        *(move.category == category for category in ("physical", "special", "status")),
        *(move.type == type for type in TYPES[:-1]),
        *(move.target in targets for targets in _TARGET_GROUPS.values()),
        *(trait in move.traits for trait in MOVE_TRAITS),
    ]
