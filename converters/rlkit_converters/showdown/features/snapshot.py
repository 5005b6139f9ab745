"""A battle state as one short row of float32 bytes, and a batch of such rows as named arrays.

Taking a snapshot is the only work done for each decision in Python. Sides are (own, foe), and -1 stands
for what is absent or not known.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import accumulate, pairwise
from operator import or_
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
_POKEMON, _SLOT, _BATTLE = map(_places, (POKEMON_COLUMNS, SLOT_COLUMNS, BATTLE_COLUMNS))
_ZERO_SLOT, _ZERO_SIDE, _ZERO_BATTLE = map(_filled, (SLOT_COLUMNS, SIDE_COLUMNS, BATTLE_COLUMNS))
_NO_MOVES = [-1] * (2 * MOVE_SLOTS)
_TURNS_IN, _LAST_MOVE, _FIRST_MOVE = _SLOT["turns_in"], _SLOT["last_move.1"], _SLOT["first_move.1"]
_SIZES = (2 * PARTY_SIZE * len(POKEMON_COLUMNS), 2 * SLOTS * len(SLOT_COLUMNS), 2 * len(SIDE_COLUMNS))
_STARTS = tuple(accumulate((*_SIZES, len(BATTLE_COLUMNS)), initial=0))
SNAPSHOT_BYTES = 4 * _STARTS[-1]


class Snapshots:
    """T snapshots of one generation."""

    def __init__(self, rows: Sequence[bytes]) -> None:
        table = np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), SNAPSHOT_BYTES // 4)
        pokemon, slots, sides, self.battle = (table[:, start:stop] for start, stop in pairwise(_STARTS))
        self.pokemon = pokemon.reshape(-1, 2, PARTY_SIZE, len(POKEMON_COLUMNS))
        self.slots = slots.reshape(-1, 2, SLOTS, len(SLOT_COLUMNS))
        self.sides = sides.reshape(-1, 2, len(SIDE_COLUMNS))
        self.present = self.column("species") >= 0  # [T, 2, 6]
        moves = self.span("move_0", 2 * MOVE_SLOTS)
        self.moves, self.pp = moves[..., 0::2].astype(np.intp), moves[..., 1::2]  # [T, 2, 6, 4]

    def column(self, name: str) -> np.ndarray:
        """[T, 2, 6]"""
        return self.pokemon[..., _POKEMON[name]]

    def span(self, first: str, count: int) -> np.ndarray:
        """[T, 2, 6, count]"""
        return self.pokemon[..., _POKEMON[first] : _POKEMON[first] + count]

    def holds(self, *names: str) -> np.ndarray:
        """[T] bool: whether any of these battle columns, such as a weather, is set."""
        return reduce(or_, (self.battle[:, _BATTLE[name]] > 0 for name in names))

    def side_has(self, *conditions: str) -> np.ndarray:
        """[T, 2] bool"""
        return reduce(or_, (self.sides[..., _CONDITION[id]] > 0 for id in conditions))


def take_snapshot(state: BattleState) -> bytes:
    pokemon: list[bytes] = []
    slots: list[array[float]] = []
    for side in (state.own, state.foe):
        listed, party = _listed(state, side), side.party
        fielded = side.slots if state.started else 0
        for place, mon in enumerate(listed):
            if mon is None:
                pokemon.append(_NO_POKEMON)
            elif place < fielded and mon.hp and mon.revealed:
                pokemon.append(_pokemon_row(state, mon, True, True))
            else:
                # Most of a party waits unchanged at most decisions.
                picked = listed is party or mon in party
                changeable = (mon.hp, mon.status, mon.species, mon.set, mon.item, mon.ability, picked)
                if mon.stay.described != changeable:
                    mon.stay.described, mon.stay.row = changeable, _pokemon_row(state, mon, False, picked)
                pokemon.append(mon.stay.row)
        pokemon.append(_NO_POKEMON * (PARTY_SIZE - len(listed)))
        for mon in listed[:fielded]:
            slots.append(_slot_row(mon) if mon and mon.hp and mon.revealed else _EMPTY_SLOT)
        slots += [_EMPTY_SLOT] * (SLOTS - fielded)
    return b"".join(
        [*pokemon, *slots, _side_row(state, state.own), _side_row(state, state.foe), _battle_row(state)]
    )


def _listed(state: BattleState, side: Side) -> list[Pokemon | None]:
    """The own party as `switch N` counts it; for the foe, also those that may have been picked."""
    if not state.started:
        return list(side.roster[:PARTY_SIZE])
    if side is state.own or None not in side.party:
        return side.party if len(side.party) <= PARTY_SIZE else side.party[:PARTY_SIZE]
    listed = [*side.party[: side.slots], *filter(None, side.party[side.slots :])]
    return (listed + [mon for mon in side.roster if mon not in listed])[:PARTY_SIZE]


def _pokemon_row(state: BattleState, mon: Pokemon, active: bool, picked: bool) -> bytes:
    dex, species, item, ability, status = state.dex, mon.species, mon.item, mon.ability, mon.status
    stats = mon.stats_by_forme.get(species.id) or state.stats(mon, species)
    moves = _NO_MOVES.copy()
    for place, slot in zip(mon.move_places, mon.moves, strict=False):
        moves[2 * place], moves[2 * place + 1] = slot.move.number, slot.pp
    return _pack_pokemon(
        species.number,
        -1 if item is None else dex.item_numbers.get(item, 0),
        -1 if ability is None else dex.ability_numbers.get(ability, 0),
        mon.level,
        _GENDER[mon.gender] if mon.revealed else -1,  # A set may leave it to chance.
        mon.hp / mon.max_hp,
        _STATUS.get(status, -1),
        mon.status_turns if status else 0,
        _TYPE.get(mon.tera_type or "", -1),
        mon.terastallized,
        mon.revealed,
        active,
        1 if picked else -1,
        mon.set is not None and mon.set.gives_stats and "transform" not in mon.stay.volatiles,
        *_type_numbers(mon.types),
        *stats[1:],
        stats[0] if species is mon.lasting_species else state.stats(mon, mon.lasting_species)[0],
        *moves,
    )


@lru_cache(maxsize=1 << 10)
def _type_numbers(types: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(_TYPE.get(type, -1) for type in (*types, "", "", "")[:3])


def _slot_row(mon: Pokemon) -> "array[float]":
    stay, row = mon.stay, _ZERO_SLOT[:]
    for stat, stages in stay.boosts.items():
        if stat in _BOOST:
            row[_BOOST[stat]] = stages
    for id in stay.volatiles:
        if id in _EFFECT:
            row[_EFFECT[id]] = 1
    row[_TURNS_IN], row[_TURNS_IN + 1], row[_TURNS_IN + 2] = stay.turns, bool(stay.locked), stay.protects
    if stay.last_move or stay.first_move:
        for index, slot in zip(mon.move_places, mon.moves, strict=False):
            if slot.move.id == stay.last_move:
                row[_LAST_MOVE + index] = 1
            if slot.move.id == stay.first_move:
                row[_FIRST_MOVE + index] = 1
    return row


def _side_row(state: BattleState, side: Side) -> "array[float]":
    row = _ZERO_SIDE[:]
    for id, value in side.conditions.items():
        if id in _CONDITION:
            row[_CONDITION[id]] = value if id in HAZARDS else state.turn - value + 1
    for gimmick in side.gimmicks_used:
        row[_USED[gimmick]] = 1
    row[-1] = len(side.party if state.started else side.roster)
    return row


def _battle_row(state: BattleState) -> "array[float]":
    row = _ZERO_BATTLE[:]
    row[_KIND[state.kind]] = 1
    if state.weather in _WEATHER:
        row[_WEATHER[state.weather]] = state.turn - state.weather_turn + 1
    for id, began in state.fields.items():
        if id in _FIELD:
            row[_FIELD[id]] = state.turn - began + 1
    row[-4], row[-3] = state.turn, state.header.generation
    row[-2], row[-1] = state.own.slots == 2, state.viewer == "p2"
    return row
