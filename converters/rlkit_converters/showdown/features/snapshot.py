"""A battle state as one short row of float32 bytes, and a batch of such rows as named arrays.

Taking a snapshot is the only work done for each decision in Python. Sides are (own, foe), and -1 stands
for what is absent or not known.
"""

from array import array
from collections.abc import Sequence
from struct import Struct

import numpy as np

from rlkit_converters.showdown.dex import STATS, TYPES
from rlkit_converters.showdown.parsing.choice_strings import DECISION_KINDS, GIMMICKS
from rlkit_converters.showdown.state.battle import MOVE_SLOTS, PARTY_SIZE, BattleState, Pokemon, Side
from rlkit_converters.showdown.state.effects import BOOSTS, HAZARDS

SLOTS = 2
STATUSES = ("brn", "frz", "par", "psn", "slp", "tox")
VOLATILES = (
    *(
        "aquaring",
        "attract",
        "bide",
        "charge",
        "commanded",
        "commanding",
        "confusion",
        "curse",
        "destinybond",
    ),
    *("disable", "dragoncheer", "dynamax", "embargo", "encore", "flashfire", "focusenergy", "gastroacid"),
    *("glaiverush", "healblock", "imprison", "ingrain", "leechseed", "magnetrise", "noretreat", "octolock"),
    *("partiallytrapped", "perish", "protosynthesis", "quarkdrive", "saltcure", "slowstart", "smackdown"),
    *("stockpile", "substitute", "syrupbomb", "tarshot", "taunt", "throatchop", "torment", "transform"),
    *("trapped", "uproar", "yawn"),
)
SIDE_CONDITIONS = (*sorted(HAZARDS), "auroraveil", "lightscreen", "mist", "reflect", "safeguard", "tailwind")
WEATHERS = (
    "sunnyday",
    "raindance",
    "sandstorm",
    "snow",
    "hail",
    "desolateland",
    "primordialsea",
    "deltastream",
)
FIELDS = (
    *("electricterrain", "grassyterrain", "mistyterrain", "psychicterrain"),
    *("gravity", "magicroom", "neutralizinggas", "trickroom", "wonderroom"),
)

POKEMON_COLUMNS = (
    *("species", "item", "ability", "level", "gender", "hp", "status", "status_turns", "tera_type"),
    *("terastallized", "revealed", "active", "picked", "stats_known", "type_1", "type_2", "type_3"),
    *STATS[1:],
    "max_hp",
    *(f"{column}_{n}" for n in range(MOVE_SLOTS) for column in ("move", "pp")),
)
SLOT_COLUMNS = (
    *(f"boost.{stat}" for stat in BOOSTS),
    *(f"effect.{id}" for id in VOLATILES),
    *("turns_in", "locked", "protects_in_a_row"),
    *(f"{which}_move.{n}" for which in ("last", "first") for n in range(1, MOVE_SLOTS + 1)),
)
SIDE_COLUMNS = (
    *(f"condition.{id}" for id in SIDE_CONDITIONS),
    *(f"used.{gimmick}" for gimmick in GIMMICKS),
    "team_size",
)
BATTLE_COLUMNS = (
    *(f"decision.{kind}" for kind in DECISION_KINDS),
    *(f"weather.{id}" for id in WEATHERS),
    *(f"field.{id}" for id in FIELDS),
    *("battle.turn", "battle.generation", "battle.doubles", "battle.as_p2"),
)


def _filled(columns: Sequence[str], value: float = 0) -> "array[float]":
    return array("f", [value]) * len(columns)


def _places(columns: Sequence[str], prefix: str = "") -> dict[str, int]:
    return {name.removeprefix(prefix): n for n, name in enumerate(columns) if name.startswith(prefix)}


_TYPE, _STATUS, _GENDER = _places(TYPES), _places(STATUSES), {"": 0, "M": 1, "F": 2}
_BOOST, _EFFECT = _places(SLOT_COLUMNS, "boost."), _places(SLOT_COLUMNS, "effect.")
_CONDITION, _USED = _places(SIDE_COLUMNS, "condition."), _places(SIDE_COLUMNS, "used.")
_KIND, _WEATHER, _FIELD = (_places(BATTLE_COLUMNS, p) for p in ("decision.", "weather.", "field."))
_pack_pokemon = Struct(f"{len(POKEMON_COLUMNS)}f").pack
_NO_POKEMON, _EMPTY_SLOT = _filled(POKEMON_COLUMNS, -1).tobytes(), _filled(SLOT_COLUMNS, -1)
_SLOT = _places(SLOT_COLUMNS)
_LAST_MOVE, _FIRST_MOVE = _SLOT["last_move.1"], _SLOT["first_move.1"]
_SIZES = (2 * PARTY_SIZE * len(POKEMON_COLUMNS), 2 * SLOTS * len(SLOT_COLUMNS), 2 * len(SIDE_COLUMNS))
SNAPSHOT_BYTES = 4 * (sum(_SIZES) + len(BATTLE_COLUMNS))


class Snapshots:
    """T snapshots of one generation."""

    def __init__(self, rows: Sequence[bytes]) -> None:
        table = np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), SNAPSHOT_BYTES // 4)
        pokemon, slots, sides, self.battle = np.split(table, np.cumsum(_SIZES), axis=1)
        self.pokemon = pokemon.reshape(-1, 2, PARTY_SIZE, len(POKEMON_COLUMNS))
        self.slots = slots.reshape(-1, 2, SLOTS, len(SLOT_COLUMNS))
        self.sides = sides.reshape(-1, 2, len(SIDE_COLUMNS))
        self.present = self.column("species") >= 0  # [T, 2, 6]
        self.types = self.span("type_1", 3).astype(np.intp)  # [T, 2, 6, 3]
        moves = self.span("move_0", 2 * MOVE_SLOTS)
        self.moves, self.pp = moves[..., 0::2].astype(np.intp), moves[..., 1::2]  # [T, 2, 6, 4]

    def column(self, name: str) -> np.ndarray:
        """[T, 2, 6]"""
        return self.pokemon[..., POKEMON_COLUMNS.index(name)]

    def span(self, first: str, count: int) -> np.ndarray:
        """[T, 2, 6, count]"""
        return self.pokemon[..., POKEMON_COLUMNS.index(first) :][..., :count]

    def holds(self, *names: str) -> np.ndarray:
        """[T] bool: whether any of these battle columns, such as a weather, is set."""
        return self.battle[:, [BATTLE_COLUMNS.index(name) for name in names]].sum(axis=1) > 0

    def side_has(self, *conditions: str) -> np.ndarray:
        """[T, 2] bool"""
        return self.sides[..., [_CONDITION[id] for id in conditions]].sum(axis=-1) > 0


def take_snapshot(state: BattleState) -> bytes:
    pokemon: list[bytes] = []
    slots: list[array[float]] = []
    for side in (state.own, state.foe):
        listed = _listed(state, side)
        fielded = side.active
        for mon in listed:
            if mon is None:
                pokemon.append(_NO_POKEMON)
            elif mon in fielded:
                pokemon.append(_pokemon_row(state, mon, True, True))
            else:
                picked = mon in side.party
                name = "picked row" if picked else "row"
                pokemon.append(mon.benched(name, _pokemon_row, state, mon, False, picked))
        pokemon.append(_NO_POKEMON * (PARTY_SIZE - len(listed)))
        for mon in (*listed, None, None)[:SLOTS]:
            slots.append(_slot_row(mon) if mon and mon in fielded else _EMPTY_SLOT)
    sides = (_side_row(state, state.own), _side_row(state, state.foe))
    return b"".join([*pokemon, *slots, *sides, _battle_row(state)])


def _listed(state: BattleState, side: Side) -> list[Pokemon | None]:
    """The own party as `switch N` counts it; for the foe, also those that may have been picked."""
    if not state.started:
        return list(side.roster[:PARTY_SIZE])
    if side is state.own or None not in side.party:
        return side.party[:PARTY_SIZE]
    candidates = [mon for mon in side.roster if mon not in side.party]
    return [*side.party[: side.slots], *filter(None, side.party[side.slots :]), *candidates][:PARTY_SIZE]


def _pokemon_row(state: BattleState, mon: Pokemon, active: bool, picked: bool) -> bytes:
    dex, types, stats = state.dex, mon.types, state.stats(mon, mon.species)
    known = mon.set is not None and mon.set.gives_stats and "transform" not in mon.stay.volatiles
    moves = [-1] * (2 * MOVE_SLOTS)
    for index, slot in enumerate(mon.moves[:MOVE_SLOTS]):
        moves[2 * index], moves[2 * index + 1] = slot.move.number, slot.pp
    return _pack_pokemon(
        mon.species.number,
        -1 if mon.item is None else dex.item(mon.item).number,
        -1 if mon.ability is None else dex.ability_numbers.get(mon.ability, 0),
        mon.level,
        _GENDER[mon.gender] if mon.revealed else -1,  # A set may leave it to chance.
        mon.hp / mon.max_hp,
        _STATUS.get(mon.status, -1),
        mon.status_turns if mon.status else 0,
        _TYPE.get(mon.tera_type or "", -1),
        mon.terastallized,
        mon.revealed,
        active,
        1 if picked else -1,
        known,
        _TYPE.get(types[0], -1) if types else -1,
        _TYPE.get(types[1], -1) if len(types) > 1 else -1,
        _TYPE.get(types[2], -1) if len(types) > 2 else -1,
        *stats[1:],
        state.stats(mon, mon.lasting_species)[0],
        *moves,
    )


def _slot_row(mon: Pokemon) -> "array[float]":
    stay, row = mon.stay, _filled(SLOT_COLUMNS)
    for stat, stages in stay.boosts.items():
        if stat in _BOOST:
            row[_BOOST[stat]] = stages
    for id in stay.volatiles:
        if id in _EFFECT:
            row[_EFFECT[id]] = 1
    row[_SLOT["turns_in"]], row[_SLOT["protects_in_a_row"]] = stay.turns, stay.protects
    row[_SLOT["locked"]] = bool(stay.locked)
    if stay.last_move or stay.first_move:
        for index, slot in enumerate(mon.moves[:MOVE_SLOTS]):
            row[_LAST_MOVE + index] = slot.move.id == stay.last_move
            row[_FIRST_MOVE + index] = slot.move.id == stay.first_move
    return row


def _side_row(state: BattleState, side: Side) -> "array[float]":
    row = _filled(SIDE_COLUMNS)
    for id, value in side.conditions.items():
        if id in _CONDITION:
            row[_CONDITION[id]] = value if id in HAZARDS else state.turn - value + 1
    for gimmick in side.gimmicks_used:
        row[_USED[gimmick]] = 1
    row[-1] = len(side.party if state.started else side.roster)
    return row


def _battle_row(state: BattleState) -> "array[float]":
    row = _filled(BATTLE_COLUMNS)
    row[_KIND[state.kind]] = 1
    if state.weather in _WEATHER:
        row[_WEATHER[state.weather]] = state.turn - state.weather_turn + 1
    for id, began in state.fields.items():
        if id in _FIELD:
            row[_FIELD[id]] = state.turn - began + 1
    row[-4:] = array("f", (state.turn, state.header.generation, state.own.slots == 2, state.viewer == "p2"))
    return row
