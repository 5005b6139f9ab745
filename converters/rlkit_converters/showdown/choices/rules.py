"""The rules that forbid a move or a switch, applied to what a viewer knows."""

from collections.abc import Collection, Sequence

from rlkit_converters.showdown.dex import Move
from rlkit_converters.showdown.state.battle import BattleState, MoveSlot, Pokemon

TRAPPING_ABILITIES = frozenset({"shadowtag", "arenatrap", "magnetpull"})
CONDITIONAL_MOVES = frozenset(
    {"belch", "stuffcheeks", "gigatonhammer", "bloodmoon", "curse", "pollenpuff", "terastarstorm"}
)
"""Those whose use or target hangs on the battle even when their user is not hindered."""
_HOLDS = frozenset({"partiallytrapped", "trapped", "octolock", "ingrain", "noretreat"})


def locked_move(mon: Pokemon) -> str:
    """The one move that the Pokemon must go on with, "recharge", or ""."""
    stay = mon.stay
    return stay.locked or ("uproar" if "uproar" in stay.volatiles else "bide" * ("bide" in stay.volatiles))


def lock_is_doubtful(state: BattleState, mon: Pokemon) -> bool:
    """Outrage lasts two turns or three, and only the confusion that follows shows which."""
    stay = mon.stay
    if stay.streak != 2 or "rampage" not in state.dex.move(stay.locked).traits:
        return False
    sheltered = "mistyterrain" in state.fields and is_grounded(state, mon)
    tempo = mon.ability == "owntempo" or (mon.ability is None and "owntempo" in mon.species.abilities)
    return sheltered or tempo or "confusion" in stay.volatiles or state.header.generation <= 2


def is_hindered(state: BattleState, mon: Pokemon, item: str | None) -> bool:
    """Whether anything about the Pokemon or the field could disable a move. Mostly nothing can."""
    held = (
        item == "assaultvest"
        or mon.ability == "gorillatactics"
        or state.dex.item(item or "").kind == "choice"
    )
    return held or bool(mon.stay.volatiles) or "gravity" in state.fields


def is_disabled(state: BattleState, mon: Pokemon, item: str | None, slot: MoveSlot) -> bool:
    """Whether a move is out of use, Imprison aside. `item` is the Pokemon's working item."""
    move, stay = slot.move, mon.stay
    effects = stay.volatiles
    if slot.pp <= 0 or (item == "assaultvest" and move.category == "status" and move.id != "mefirst"):
        return True
    if stay.first_move and stay.first_move != move.id and "dynamax" not in effects:
        if item and state.dex.item(item).kind == "choice":
            return True
        if mon.ability == "gorillatactics" and state.working_ability(mon, mon.ability):
            return True
    if effects and _is_blocked(move, mon):
        return True
    if move.id == "belch":
        return not mon.ate_berry
    if move.id == "stuffcheeks":
        return mon.item is not None and state.dex.item(mon.item).kind != "berry"
    if "cantusetwice" in move.traits:
        return stay.last_move == move.id
    return "gravity" in state.fields and "gravity" in move.traits


def _is_blocked(move: Move, mon: Pokemon) -> bool:
    effects = mon.stay.volatiles
    encored = effects.get("encore")
    return (
        effects.get("disable") == move.id
        or bool(encored and encored != move.id and mon.move_slot(encored))
        or ("taunt" in effects and move.category == "status" and move.id != "mefirst")
        or ("torment" in effects and mon.stay.last_move == move.id)
        or ("throatchop" in effects and "sound" in move.traits)
        or ("healblock" in effects and "heal" in move.traits)
    )


def target_type(mon: Pokemon, move: Move) -> str:
    if move.id == "curse" and "ghost" not in mon.types:
        return "self"
    if move.id == "pollenpuff" and "healblock" in mon.stay.volatiles:
        return "adjacentFoe"
    if move.id == "terastarstorm" and mon.species.id == "terapagosstellar":
        return "allAdjacentFoes"
    return move.target


def is_grounded(state: BattleState, mon: Pokemon) -> bool:
    effects, item = mon.stay.volatiles, state.working_item(mon)
    if "gravity" in state.fields or "ingrain" in effects or "smackdown" in effects or item == "ironball":
        return True
    floats = state.working_ability(mon, mon.ability) == "levitate" or item == "airballoon"
    return not (floats or "flying" in mon.types or "magnetrise" in effects or "telekinesis" in effects)


def escapes_traps(state: BattleState, mon: Pokemon) -> bool:
    return state.working_item(mon) == "shedshell" or (state.header.generation >= 6 and "ghost" in mon.types)


def is_held(state: BattleState, mon: Pokemon) -> bool:
    """Whether a move or Commander, which both sides can see, keeps the Pokemon in."""
    effects = mon.stay.volatiles
    carried = (carrier := effects.get("skydrop")) is not None and carrier.stay.locked == "skydrop"
    if carried or "commanding" in effects or "commanded" in effects:
        return True
    held = not _HOLDS.isdisjoint(effects) or state.fields.get("fairylock") == state.turn - 1
    return held and state.header.generation > 1 and not escapes_traps(state, mon)


def may_be_trapped(
    state: BattleState, mon: Pokemon, foes: Sequence[Pokemon], hidden: Collection[str]
) -> bool:
    """False if nothing in sight or among the `hidden` abilities could keep it in, as at most decisions."""
    for foe in foes:
        if foe.ability in TRAPPING_ABILITIES or not TRAPPING_ABILITIES.isdisjoint(foe.species.abilities):
            return True
    return (
        bool(mon.stay.volatiles) or "fairylock" in state.fields or not TRAPPING_ABILITIES.isdisjoint(hidden)
    )


def ability_traps(state: BattleState, ability: str | None, mon: Pokemon) -> bool:
    """Whether a foe with this ability would keep the Pokemon in."""
    if ability not in TRAPPING_ABILITIES or escapes_traps(state, mon):
        return False
    if ability == "shadowtag":
        return mon.ability != "shadowtag" or state.header.generation <= 3
    return is_grounded(state, mon) if ability == "arenatrap" else "steel" in mon.types
