"""What using a move does to its user: PP, revealed moves, and the locks that follow."""

from collections.abc import Callable
from functools import lru_cache

from rlkit_converters.showdown.dex import Dex, Move
from rlkit_converters.showdown.parsing.protocol import Event, effect_id, move_id, tag
from rlkit_converters.showdown.state.battle import MOVE_SLOTS, BattleState, MoveSlot, Pokemon

# A move with one of these sources, or with itself as source, is still the one its player chose.
_CHOSEN_SOURCES = frozenset({"lockedmove", "pursuit", "round", "firepledge", "grasspledge", "waterpledge"})
# A `|cant|` for one of these abilities names its holder, not the Pokemon that it stopped.
BLOCKERS = frozenset({"armortail", "dazzling", "queenlymajesty", "damp"})
_ROLLING = frozenset({"rollout", "iceball"})
_HOLDING = frozenset({"rampage", "charge", "recharge"})
_WHOLE_FIELD = frozenset({"all", "allAdjacent", "allAdjacentFoes"})
_OWN_SIDE = frozenset(
    {"self", "allySide", "allyTeam", "allies", "adjacentAlly", "adjacentAllyOrSelf", "foeSide"}
)


def is_chosen(event: Event) -> bool:
    """Whether a move event is the user's own, and not one that Dancer, Sleep Talk or the like made."""
    source = tag(event, "[from]")
    return source is None or effect_id(source) in _CHOSEN_SOURCES or move_id(source) == move_id(event[2])


def base_move(state: BattleState, mon: Pokemon, name: str) -> Move | None:
    """The move in the set behind a move event's name; None for a Z-Move or Max Move of unclear origin."""
    move, powered_up = _shown_move(state.dex, name)
    if not powered_up:
        return move
    crystal = state.dex.item(mon.item or "")
    if crystal.z_move == move.id:
        return state.dex.move(crystal.z_source)
    guard = move.id == "maxguard"
    fits = [
        slot.move
        for slot in mon.moves
        if (slot.move.category == "status") == guard and (guard or slot.move.type == move.type)
    ]
    return fits[0] if len(fits) == 1 and mon.moves_complete else None


@lru_cache(maxsize=1 << 12)
def _shown_move(dex: Dex, name: str) -> tuple[Move, bool]:
    move = dex.move(move_id(name.removeprefix("Z-")))
    return move, "zmove" in move.traits or "maxmove" in move.traits


def reveal(mon: Pokemon, move: Move) -> MoveSlot | None:
    """The slot of a move that the Pokemon is seen to have."""
    slot = mon.move_slot(move.id)
    if slot is None and not mon.moves_complete and len(mon.moves) < MOVE_SLOTS and move.id != "struggle":
        slot = MoveSlot(move, move.max_pp, move.max_pp)
        mon.moves.append(slot)
    return slot


def may_hold(move: Move) -> bool:
    """Whether using it may leave the next turn without a choice."""
    return move.id in _ROLLING or move.id in ("uproar", "bide") or not _HOLDING.isdisjoint(move.traits)


def on_hit(state: BattleState, target: Pokemon) -> None:
    """Outrage and Rollout hold their user to another turn only if they hit."""
    mon, move = state.mover, state.move
    longest = 3 if "rampage" in move.traits else 5 if move.id in _ROLLING else 0
    if longest and mon and mon is not target and mon.stay.last_move == move.id and mon.stay.streak < longest:
        mon.stay.locking = move.id


def _move(state: BattleState, mon: Pokemon, event: Event) -> None:
    stay, move = mon.stay, base_move(state, mon, event[2])
    state.mover, state.move = mon, move or state.dex.move(move_id(event[2]))
    state.aim = event[3] if len(event) > 3 else ""
    source = tag(event, "[from]") if len(event) > 4 else None
    if stay.volatiles:
        stay.volatiles.pop("destinybond", None)
        stay.volatiles.pop("glaiverush", None)
    if move is None:
        mon.pp_doubt += 1
        stay.last_move = ""
        return
    if source is not None and not is_chosen(event):
        if effect_id(source) == "sleeptalk":
            reveal(mon, move)
            _spend(state, mon, mon.move_slot("sleeptalk"), event, 0)
        elif effect_id(source) == "dancer":
            stay.first_move = stay.first_move or move.id
        return
    if source is None:  # Old logs leave the second turn of Fly untagged, but never one of Outrage.
        continued = stay.locked == move.id and "rampage" not in move.traits
    else:
        continued = effect_id(source) in ("lockedmove", move.id) and move.id != "pursuit"
    if continued:
        stay.streak += 1
    else:
        stay.streak = 1
        _spend(state, mon, reveal(mon, move), event, 1)
    stay.protects = stay.protects + 1 if "protects" in move.traits else 0
    stay.last_move, stay.locking = move.id, ""
    if not stay.first_move and "dynamax" not in stay.volatiles and "magicroom" not in state.fields:
        stay.first_move = move.id


def _spend(state: BattleState, mon: Pokemon, slot: MoveSlot | None, event: Event, cost: int) -> None:
    if slot is None:
        return
    foes = state.foe if event[1][:2] == state.viewer else state.own
    pressing = []
    for foe in foes.party[: foes.slots]:
        if foe and foe.ability == "pressure" and foe.hp:
            pressing.append(foe)
    if state.header.generation == 3:  # Pressure is not announced yet.
        mon.pp_doubt += sum("pressure" in foe.species.abilities for foe in foes.active if foe not in pressing)
    if pressing and "neutralizinggas" not in state.fields:
        move, target = state.move, state.pokemon(event[3]) if len(event) > 3 else None
        if move.target in _WHOLE_FIELD or "mustpressure" in move.traits:
            cost += len(pressing)
        elif move.target in _OWN_SIDE or (move.id == "curse" and "ghost" not in mon.types):
            pass
        elif target or len(pressing) == len(foes.active):
            cost += target is None or target in pressing
        else:
            mon.pp_doubt += 1
    slot.pp = slot.pp - cost if slot.pp > cost else 0


def _cant(state: BattleState, mon: Pokemon, event: Event) -> None:
    if effect_id(event[2]) in BLOCKERS:
        mon.learn_ability(effect_id(event[2]))
        return
    mon.stay.locking, mon.stay.protects = "", 0
    if len(event) > 3 and event[3][:1] not in ("", "[") and (move := base_move(state, mon, event[3])):
        slot = reveal(mon, move)
        if slot and event[2] == "nopp":
            slot.pp = 0


def _prepare(state: BattleState, mon: Pokemon, event: Event) -> None:
    move = state.dex.move(move_id(event[2]))
    if "charge" in move.traits:
        mon.stay.locking = move.id
    if move.id == "skydrop" and (carried := state.pokemon("".join(event[3:4]))):
        carried.stay.volatiles[move.id] = mon


def _skip_charging(state: BattleState, mon: Pokemon, event: Event) -> None:
    if "charge" in state.move.traits:
        mon.stay.locking = ""


def _must_recharge(state: BattleState, mon: Pokemon, event: Event) -> None:
    mon.stay.locking = "recharge"


MOVE_HANDLERS: dict[str, Callable[[BattleState, Pokemon, Event], None]] = {
    "move": _move,
    "cant": _cant,
    "-prepare": _prepare,
    "-anim": _skip_charging,
    "-mustrecharge": _must_recharge,
}
