"""What `full` adds to `raw`: type match-ups, speed order, damage estimates and counts."""

import numpy as np

from rlkit_converters.showdown.features.blocks import MOVES, POSITIONS, VIEWS, Block
from rlkit_converters.showdown.features.damage import LOWEST_ROLL, SPE, load_calculator
from rlkit_converters.showdown.features.snapshot import SLOTS, Snapshots
from rlkit_converters.showdown.features.tables import Tables

_AGAINST = tuple(f"vs.{position}" for position in POSITIONS)
_OWN, _FOE = 0, 1


def engineered_blocks(snapshots: Snapshots, tables: Tables) -> list[Block]:
    calculator = load_calculator(tables)
    stats, weaknesses = calculator.stats(snapshots), calculator.weaknesses(snapshots)
    effectiveness, damage = calculator.attack(snapshots, stats, weaknesses)
    hp = snapshots.column("hp")
    alive = hp > 0
    facing = alive[..., None] & alive[:, ::-1, None, :]  # [T, side, Pokemon, opponent]
    usable = facing[:, :, :, None, :] & (snapshots.moves > 0)[..., None]
    damage = np.where(usable, damage, 0)

    # The share of the sixteen damage rolls that would take the defender's remaining HP.
    needed = hp[:, ::-1, None, None, :] / np.maximum(damage, 1e-6)
    knockout = np.clip((1 - needed) / (1 - LOWEST_ROLL), 0, 1)
    per_move = {
        "effectiveness": effectiveness,
        "damage_min": damage * LOWEST_ROLL,
        "damage_max": damage,
        "knockout": knockout,
    }

    def moves_block(side: int, attackers: int, defenders: int) -> Block:
        cut = np.s_[:, side : side + 1, :attackers, :, :defenders]
        axes = [VIEWS[side : side + 1], POSITIONS[:attackers], MOVES, _AGAINST[:defenders]]
        return Block(axes, {name: values[cut] for name, values in per_move.items()}, usable[cut])

    step, foe = np.arange(len(hp))[:, None, None, None], np.array([_FOE, _OWN])[:, None, None]
    by_type = weaknesses[step, foe, :, snapshots.types] * (snapshots.types >= 0)[..., None]
    speed = stats[..., SPE]
    order = np.where(snapshots.holds("field.trickroom"), -1, 1)[:, None, None, None]
    per_pair = {
        "type_matchup": by_type.max(axis=3),
        "best_damage": damage.max(axis=3),
        "moves_first": (np.sign(speed[..., None] - speed[:, ::-1, None, :]) * order + 1) / 2,
    }
    fainted = (hp == 0).sum(axis=2)
    counts = {
        "count.fainted": fainted,
        "count.left": snapshots.sides[..., -1] - fainted,
        "count.revealed": (snapshots.column("revealed") > 0).sum(axis=2),
        "count.statused": (snapshots.column("status") >= 0).sum(axis=2),
        "count.hp_lost": np.where(snapshots.present, 1 - hp, 0).sum(axis=2),
    }
    return [
        moves_block(_OWN, len(POSITIONS), SLOTS),
        moves_block(_FOE, SLOTS, len(POSITIONS)),
        Block([VIEWS, POSITIONS, _AGAINST], per_pair, facing),
        Block([VIEWS, POSITIONS], {"speed": speed}, snapshots.present),
        Block([VIEWS], counts),
    ]
