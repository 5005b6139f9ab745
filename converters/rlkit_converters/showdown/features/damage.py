"""Estimates of stats in play and of damage, for every move against every opposing Pokemon at once.

They use what the viewer knows and the commonest modifiers: boosts, same-type bonus, Terastallization,
burn, paralysis, weather, terrain, screens, spread, Tailwind, and the items and abilities listed here.
"""

from functools import cache

import numpy as np

from rlkit_converters.showdown.dex import TYPES
from rlkit_converters.showdown.features.snapshot import SLOTS, STATUSES, Snapshots
from rlkit_converters.showdown.features.tables import Tables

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


class Calculator:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.item_stats = np.stack([tables.by_item(factors, 1.0) for factors in _ITEM_STATS], axis=-1)
        self.ability_attack = tables.by_ability({"hugepower": 2, "purepower": 2, "gorillatactics": 1.5}, 1.0)
        absorbed = {id: TYPES.index(type) for type, ids in _ABSORBERS.items() for id in ids}
        self.ability_immunity = tables.by_ability(absorbed, -2)
        self.item_immunity = tables.by_item({"airballoon": TYPES.index("ground")}, -2)
        physical = tables.move_column("physical") > 0
        self.attacks = physical | (tables.move_column("special") > 0)
        self.attack_stat = np.where(tables.by_move({"bodypress": 1}, 0), DEF, np.where(physical, ATK, SPA))
        hits_defense = physical | (tables.by_move({"psyshock": 1, "psystrike": 1, "secretsword": 1}, 0) > 0)
        self.defense_stat = np.where(hits_defense, DEF, SPD)
        power, hits = tables.move_column("power"), tables.move_column("hits")
        self.power = np.where(self.attacks, np.where(power > 0, power, _VARIABLE_POWER) * hits, 0)
        self.spread = (tables.move_column("target.foes") > 0) | (tables.move_column("target.everyone") > 0)
        self.physical = physical

    def stats(self, snapshots: Snapshots) -> np.ndarray:
        """[T, 2, 6, 5]: Attack to Speed, as they count now."""
        stats = snapshots.span("atk", 5) * self.item_stats[snapshots.column("item").astype(np.intp)]
        stages = snapshots.slots[..., :5] * (snapshots.column("active")[:, :, :SLOTS, None] > 0)
        stats[:, :, :SLOTS] *= (2 + np.maximum(stages, 0)) / (2 - np.minimum(stages, 0))
        status = snapshots.column("status")
        stats[..., ATK] *= self.ability_attack[snapshots.column("ability").astype(np.intp)]
        stats[..., ATK][status == STATUSES.index("brn")] *= 0.5
        stats[..., SPE][status == STATUSES.index("par")] *= 0.5 if self.tables.dex.generation >= 7 else 0.25
        stats[..., SPE][snapshots.side_has("tailwind")] *= 2
        return np.maximum(stats, 1)

    def weaknesses(self, snapshots: Snapshots) -> np.ndarray:
        """[T, 2, 6, types + 1]: the multiplier of each attacking type against each Pokemon."""
        multipliers = self.tables.chart.T[snapshots.types].prod(axis=-2)
        attacking = np.arange(multipliers.shape[-1])
        for immunity, column in ((self.ability_immunity, "ability"), (self.item_immunity, "item")):
            multipliers[immunity[snapshots.column(column).astype(np.intp)][..., None] == attacking] = 0
        return multipliers

    def attack(
        self, snapshots: Snapshots, stats: np.ndarray, weaknesses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Effectiveness, and the highest damage roll as a share of the defender's full HP.

        damage = ((2 * level / 5 + 2) * power * attack / defense / 50 + 2) * modifiers

        Both are [T, attacking side, attacker, move, defender].
        """
        moves, level = snapshots.moves, snapshots.column("level")[..., None]
        tera = np.where(snapshots.column("terastallized") > 0, snapshots.column("tera_type"), -2)[..., None]
        tera_blast = (moves == self.tables.dex.move("terablast").number) & (tera >= 0)
        types = np.where(tera_blast, tera, self.tables.move_types[moves]).astype(np.intp)

        step, foe = np.arange(len(moves))[:, None, None, None], np.array([1, 0])[:, None, None]
        effectiveness = weaknesses[step, foe, :, types]
        defense = stats[step, foe, :, self.defense_stat[moves]]
        attack = np.take_along_axis(stats, self.attack_stat[moves], axis=-1)

        modifier = np.where((types[..., None] == snapshots.types[..., None, :]).any(axis=-1), 1.5, 1.0)
        modifier *= _field_power(snapshots)[step, types]
        doubles = snapshots.holds("battle.doubles")[:, None, None, None]
        modifier[doubles & self.spread[moves]] *= 0.75
        reflect, screen = (
            snapshots.side_has(id, "auroraveil")[step, foe] for id in ("reflect", "lightscreen")
        )
        modifier *= np.where(
            np.where(self.physical[moves], reflect, screen), np.where(doubles, 2 / 3, 0.5), 1
        )

        base = ((2 * level / 5 + 2) * self.power[moves] * attack / 50)[..., None] / defense + 2
        damage = base * (modifier * self.attacks[moves])[..., None] * effectiveness
        fixed = self.tables.level_damage[moves][..., None]
        damage = np.where(fixed, level[..., None] * (effectiveness > 0), damage)
        return effectiveness, damage / np.maximum(snapshots.column("max_hp"), 1)[:, ::-1, None, None, :]


@cache
def load_calculator(tables: Tables) -> Calculator:
    return Calculator(tables)


def _field_power(snapshots: Snapshots) -> np.ndarray:
    """[T, types + 1]"""
    power = np.ones((len(snapshots.battle), len(TYPES) + 1))
    for columns, factors in _FIELD_POWER.items():
        if (holds := snapshots.holds(*columns)).any():
            for type, factor in factors.items():
                power[holds, TYPES.index(type)] *= factor
    return power
