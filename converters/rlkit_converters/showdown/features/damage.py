"""Estimates of stats in play and of damage, for every move against every opposing Pokemon at once.

They use what the viewer knows and the commonest modifiers: boosts, same-type bonus, Terastallization,
burn, paralysis, weather, terrain, screens, spread, Tailwind, and the items and abilities listed here.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rlkit_converters.showdown.dex import TYPES
from rlkit_converters.showdown.features.snapshot import POKEMON_COLUMNS, SLOTS, STATUSES, Snapshots
from rlkit_converters.showdown.features.tables import Tables
from rlkit_converters.showdown.state.battle import MOVE_SLOTS, PARTY_SIZE
from rlkit_data.system.compiling import inner, kernel

MOVE_ESTIMATES = ("effectiveness", "damage_min", "damage_max", "knockout")
PAIR_ESTIMATES = ("type_matchup", "best_damage", "moves_first")
ATK, DEF, SPA, SPD, SPE = range(5)
LOWEST_ROLL = 0.85
_VARIABLE_POWER = 60.0  # Stands in for Low Kick, Gyro Ball and the like.
_ITEM_STATS = (
    {"choiceband": 1.5, "lifeorb": 1.3},
    {"eviolite": 1.5},
    {"choicespecs": 1.5, "lifeorb": 1.3},
    {"eviolite": 1.5, "assaultvest": 1.5},
    {"choicescarf": 1.5, "ironball": 0.5},
)
_ABSORBERS = {
    "ground": ("levitate", "eartheater"),
    "fire": ("flashfire", "wellbakedbody"),
    "water": ("waterabsorb", "stormdrain", "dryskin"),
    "electric": ("voltabsorb", "lightningrod", "motordrive"),
    "grass": ("sapsipper",),
}
_FIELD_POWER = {
    ("weather.sunnyday", "weather.desolateland"): {"fire": 1.5, "water": 0.5},
    ("weather.raindance", "weather.primordialsea"): {"water": 1.5, "fire": 0.5},
    ("field.electricterrain",): {"electric": 1.3},
    ("field.grassyterrain",): {"grass": 1.3},
    ("field.psychicterrain",): {"psychic": 1.3},
    ("field.mistyterrain",): {"dragon": 0.5},
}
_column = POKEMON_COLUMNS.index
_ITEM, _ABILITY, _LEVEL, _HP, _STATUS = map(_column, ("item", "ability", "level", "hp", "status"))
_TERA_TYPE, _TERASTALLIZED, _ACTIVE = map(_column, ("tera_type", "terastallized", "active"))
_TYPE, _ATK, _MAX_HP, _MOVE = map(_column, ("type_1", "atk", "max_hp", "move_0"))
_BURNT, _PARALYSED = STATUSES.index("brn"), STATUSES.index("par")


class Estimates(NamedTuple):
    """Each is -1 where a move or a Pokemon is absent or has fainted."""

    stats: np.ndarray  # [T, side, 6, 5]: Attack to Speed, as they count now.
    moves: np.ndarray  # [T, attacking side, attacker, move, defender, MOVE_ESTIMATES]
    pairs: np.ndarray  # [T, attacking side, attacker, defender, PAIR_ESTIMATES]


class _Facts(NamedTuple):
    """What the dex says, by the number of an item, an ability or a move."""

    chart: np.ndarray
    item_stats: np.ndarray
    item_immunity: np.ndarray
    ability_attack: np.ndarray
    ability_immunity: np.ndarray
    move_type: np.ndarray
    attack_stat: np.ndarray
    defense_stat: np.ndarray
    power: np.ndarray  # 0 for a move that does not attack.
    spread: np.ndarray
    physical: np.ndarray
    level_damage: np.ndarray
    tera_blast: int
    paralysis: float


class _Field(NamedTuple):
    power: np.ndarray  # [T, types + 1]
    doubles: np.ndarray  # [T]
    trick_room: np.ndarray  # [T]
    tailwind: np.ndarray  # [T, side]
    reflect: np.ndarray  # [T, side]
    light_screen: np.ndarray  # [T, side]


def estimate(snapshots: Snapshots, tables: Tables) -> Estimates:
    steps = len(snapshots.battle)
    field = _Field(
        _field_power(snapshots),
        snapshots.holds("battle.doubles"),
        snapshots.holds("field.trickroom"),
        snapshots.side_has("tailwind"),
        snapshots.side_has("reflect", "auroraveil"),
        snapshots.side_has("lightscreen", "auroraveil"),
    )
    out = Estimates(
        np.empty((steps, 2, PARTY_SIZE, 5), np.float32),
        np.full((steps, 2, PARTY_SIZE, MOVE_SLOTS, PARTY_SIZE, len(MOVE_ESTIMATES)), -1, np.float32),
        np.full((steps, 2, PARTY_SIZE, PARTY_SIZE, len(PAIR_ESTIMATES)), -1, np.float32),
    )
    pokemon, slots = np.array(snapshots.pokemon), np.array(snapshots.slots)  # One layout compiles once.
    _estimate(pokemon, slots, field, _facts(tables), out)
    return out


@cache
def _facts(tables: Tables) -> _Facts:
    absorbed = {id: TYPES.index(type) for type, ids in _ABSORBERS.items() for id in ids}
    physical, power = tables.move_column("physical") > 0, tables.move_column("power")
    attacks = physical | (tables.move_column("special") > 0)
    hits_defense = physical | (tables.by_move({"psyshock": 1, "psystrike": 1, "secretsword": 1}, 0) > 0)
    return _Facts(
        chart=tables.chart,
        item_stats=np.stack([tables.by_item(factors, 1.0) for factors in _ITEM_STATS], axis=-1),
        item_immunity=tables.by_item({"airballoon": TYPES.index("ground")}, -2),
        ability_attack=tables.by_ability({"hugepower": 2, "purepower": 2, "gorillatactics": 1.5}, 1.0),
        ability_immunity=tables.by_ability(absorbed, -2),
        move_type=tables.move_types,
        attack_stat=np.where(tables.by_move({"bodypress": 1}, 0), DEF, np.where(physical, ATK, SPA)),
        defense_stat=np.where(hits_defense, DEF, SPD),
        power=np.where(attacks, np.where(power > 0, power, _VARIABLE_POWER) * tables.move_column("hits"), 0),
        spread=(tables.move_column("target.foes") > 0) | (tables.move_column("target.everyone") > 0),
        physical=physical,
        level_damage=tables.level_damage,
        tera_blast=tables.dex.move("terablast").number,
        paralysis=0.5 if tables.dex.generation >= 7 else 0.25,
    )


@kernel
def _estimate(pokemon: Any, slots: Any, field: Any, facts: Any, out: Any) -> None:
    for t in range(len(pokemon)):
        for side in range(2):
            for n in range(PARTY_SIZE):
                mon, stats = pokemon[t, side, n], out.stats[t, side, n]
                _stats(
                    mon, slots[t, side, min(n, SLOTS - 1)], n < SLOTS, field.tailwind[t, side], facts, stats
                )
        for side in range(2):
            for attacker in range(PARTY_SIZE):
                for defender in range(PARTY_SIZE):
                    if pokemon[t, side, attacker, _HP] > 0 and pokemon[t, 1 - side, defender, _HP] > 0:
                        _pair(pokemon, t, side, attacker, defender, field, facts, out)


@inner
def _stats(mon: Any, boosts: Any, in_slot: bool, tailwind: bool, facts: Any, stats: Any) -> None:
    for stat in range(5):
        stages = boosts[stat] if in_slot and mon[_ACTIVE] > 0 else 0.0
        stats[stat] = mon[_ATK + stat] * facts.item_stats[int(mon[_ITEM]), stat]
        stats[stat] *= (2 + stages) / 2 if stages > 0 else 2 / (2 - stages)
    stats[ATK] *= facts.ability_attack[int(mon[_ABILITY])] * (0.5 if mon[_STATUS] == _BURNT else 1.0)
    stats[SPE] *= (facts.paralysis if mon[_STATUS] == _PARALYSED else 1.0) * (2 if tailwind else 1)
    for stat in range(5):
        stats[stat] = stats[stat] if stats[stat] > 1 else 1


@inner
def _effectiveness(attacking: int, defender: Any, facts: Any) -> float:
    ability, item = int(defender[_ABILITY]), int(defender[_ITEM])
    if attacking == facts.ability_immunity[ability] or attacking == facts.item_immunity[item]:
        return 0.0
    multiplier = 1.0
    for k in range(3):
        multiplier *= facts.chart[attacking, int(defender[_TYPE + k])]
    return multiplier


@inner
def _pair(
    pokemon: Any, t: int, side: int, attacker: int, defender: int, field: Any, facts: Any, out: Any
) -> None:
    """The highest roll is ((2 * level / 5 + 2) * power * attack / defense / 50 + 2) * modifiers."""
    user, target = pokemon[t, side, attacker], pokemon[t, 1 - side, defender]
    attack, defense = out.stats[t, side, attacker], out.stats[t, 1 - side, defender]
    matchup = best = 0.0
    for k in range(3):
        if user[_TYPE + k] >= 0:
            matchup = max(matchup, _effectiveness(int(user[_TYPE + k]), target, facts))
    for slot in range(MOVE_SLOTS):
        move = int(user[_MOVE + 2 * slot])
        if move <= 0:
            continue
        changed = move == facts.tera_blast and user[_TERASTALLIZED] > 0 and user[_TERA_TYPE] >= 0
        type = int(user[_TERA_TYPE]) if changed else facts.move_type[move]
        effectiveness, damage = _effectiveness(type, target, facts), 0.0
        if facts.level_damage[move]:
            damage = user[_LEVEL] * (effectiveness > 0)
        elif facts.power[move] > 0:
            ratio = attack[facts.attack_stat[move]] / defense[facts.defense_stat[move]]
            damage = (2 * user[_LEVEL] / 5 + 2) * facts.power[move] * ratio / 50 + 2
            damage *= effectiveness * field.power[t, type]
            if type == user[_TYPE] or type == user[_TYPE + 1] or type == user[_TYPE + 2]:
                damage *= 1.5
            if field.doubles[t] and facts.spread[move]:
                damage *= 0.75
            if field.reflect[t, 1 - side] if facts.physical[move] else field.light_screen[t, 1 - side]:
                damage *= 2 / 3 if field.doubles[t] else 0.5
        damage /= max(target[_MAX_HP], 1)
        # The share of the sixteen damage rolls that would take the defender's remaining HP.
        knockout = min(max((1 - target[_HP] / max(damage, 1e-6)) / (1 - LOWEST_ROLL), 0.0), 1.0)
        row = out.moves[t, side, attacker, slot, defender]
        row[0], row[1], row[2], row[3] = effectiveness, damage * LOWEST_ROLL, damage, knockout
        best = max(best, damage)
    ahead = (attack[SPE] - defense[SPE]) * (-1 if field.trick_room[t] else 1)
    row = out.pairs[t, side, attacker, defender]
    row[0], row[1], row[2] = matchup, best, 1.0 if ahead > 0 else 0.0 if ahead < 0 else 0.5


def _field_power(snapshots: Snapshots) -> np.ndarray:
    """[T, types + 1]"""
    power = np.ones((len(snapshots.battle), len(TYPES) + 1))
    for columns, factors in _FIELD_POWER.items():
        if (holds := snapshots.holds(*columns)).any():
            for type, factor in factors.items():
                power[holds, TYPES.index(type)] *= factor
    return power
