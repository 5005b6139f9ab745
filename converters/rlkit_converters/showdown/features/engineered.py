"""What `full` adds to `raw`: type match-ups, speed order, damage estimates and counts."""

import numpy as np

from rlkit_converters.showdown.features.blocks import MOVES, POSITIONS, VIEWS, Block
from rlkit_converters.showdown.features.damage import MOVE_ESTIMATES, PAIR_ESTIMATES, SPE, estimate
from rlkit_converters.showdown.features.snapshot import SLOTS, Snapshots
from rlkit_converters.showdown.features.tables import Tables

_AGAINST = tuple(f"vs.{position}" for position in POSITIONS)
_OWN, _FOE = 0, 1


def engineered_blocks(snapshots: Snapshots, tables: Tables) -> list[Block]:
    estimates, hp = estimate(snapshots, tables), snapshots.column("hp")

    def moves_block(side: int, attackers: int, defenders: int) -> Block:
        axes = [VIEWS[side : side + 1], POSITIONS[:attackers], MOVES, _AGAINST[:defenders]]
        return Block(axes, {MOVE_ESTIMATES: estimates.moves[:, side : side + 1, :attackers, :, :defenders]})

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
        Block([VIEWS, POSITIONS, _AGAINST], {PAIR_ESTIMATES: estimates.pairs}),
        Block([VIEWS, POSITIONS], {"speed": estimates.stats[..., SPE]}, snapshots.present),
        Block([VIEWS], counts),
    ]
