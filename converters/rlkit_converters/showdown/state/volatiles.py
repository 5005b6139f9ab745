"""Effects that leave the field with their Pokemon: `-start`, `-end` and `-activate`."""

from collections.abc import Callable

from rlkit_converters.showdown.parsing.protocol import Event, effect_id, move_id, tag, to_id
from rlkit_converters.showdown.state.battle import BattleState, MoveSlot, Pokemon
from rlkit_converters.showdown.state.moves import on_hit, reveal

# These come with a count or a stat attached: `perish2`, `protosynthesisatk`.
_FAMILIES = ("perish", "stockpile", "fallen", "protosynthesis", "quarkdrive")
_GROUNDING = frozenset({"smackdown", "gravity"})
_LEPPA_PP = 10


def _volatile_id(effect: str) -> str:
    id = effect_id(effect)
    return next(family for family in _FAMILIES if id.startswith(family)) if id.startswith(_FAMILIES) else id


def _start(state: BattleState, mon: Pokemon, event: Event) -> None:
    id, stay = _volatile_id(event[2]), mon.stay
    detail = event[3] if len(event) > 3 and event[3][:1] != "[" else ""
    value: object = None
    if event[2].startswith("ability:"):
        mon.learn_ability(id)
    if id == "typechange":
        model = state.pokemon(tag(event, "[of]") or "")
        stay.types = tuple(map(to_id, detail.split("/"))) if detail else model.types if model else None
    elif id == "typeadd":
        stay.types = (*mon.types[:2], to_id(detail))
    elif id == "disable" and detail:
        value = move_id(detail)
        reveal(mon, state.dex.move(move_id(detail)))
    elif id == "encore":
        value = stay.last_move
    elif id == "octolock":
        value = state.mover
    elif id == "dynamax":
        state.sides[event[1][:2]].gimmicks_used.add(id)
        stay.volatiles.pop("torment", None)
    elif id == "mimic":
        _mimic(state, mon, detail)
    elif id in _GROUNDING:
        _ground(state, mon)
    elif "[fatigue]" in event and stay.locking != "recharge":
        stay.locking = ""
    stay.volatiles[id] = value


def _end(state: BattleState, mon: Pokemon, event: Event) -> None:
    id = _volatile_id(event[2])
    if id == "neutralizinggas":
        state.fields.pop(id, None)
    elif id == "typechange":
        mon.stay.types = None
    elif id == "substitute":
        on_hit(state, mon)
    elif id in ("rampage", "lockedmove"):  # Old logs say so, and leave `[fatigue]` off the confusion.
        mon.stay.locking = ""
    mon.stay.volatiles.pop("partiallytrapped" if "binds" in state.dex.move(id).traits else id, None)


def _activate(state: BattleState, mon: Pokemon, event: Event) -> None:
    if len(event) < 3:
        return
    id, other = effect_id(event[2]), state.pokemon(tag(event, "[of]") or "")
    details = [part for part in event[3:] if part[:1] != "["]
    if id in ("mummy", "lingeringaroma", "wanderingspirit", "skillswap"):
        other = other or state.pokemon("".join(details[:1]))
        _pass_ability(id, mon, other, [to_id(detail) for detail in details])
        return
    if event[2].startswith("ability:"):
        mon.learn_ability(id)
    elif event[2].startswith("item:"):
        mon.learn_item(id)
    if id == "commander" and other:
        mon.stay.volatiles["commanding"], other.stay.volatiles["commanded"] = other, None
    elif id == "trapped":
        _trap(state, mon)
    elif "binds" in state.dex.move(id).traits:
        mon.stay.volatiles["partiallytrapped"] = None if id.startswith("gmax") else other
    elif id == "substitute":
        on_hit(state, mon)
    elif id in _GROUNDING:
        _ground(state, mon)
    elif id == "symbiosis" and other and details:
        mon.learn_item(to_id(details[0]))
        mon.item, other.item = "", to_id(details[0])
    elif id == "poltergeist" and details:
        mon.learn_item(to_id(details[0]))
        mon.item = to_id(details[0])
    elif id == "mimic" and details:
        _mimic(state, mon, details[0])
    elif details and id in ("leppaberry", "mysteryberry", "spite", "eeriespell", "gmaxdepletion", "grudge"):
        _change_pp(state, mon, id, details)


def _trap(state: BattleState, mon: Pokemon) -> None:
    trapper = state.mover
    mon.stay.volatiles["trapped"] = trapper
    if trapper and state.move.id == "jawlock":  # Each holds the other.
        trapper.stay.volatiles["trapped"] = mon


def _ground(state: BattleState, mon: Pokemon) -> None:
    if "gravity" in state.dex.move(mon.stay.locking).traits:
        mon.stay.locking = ""


def _mimic(state: BattleState, mon: Pokemon, name: str) -> None:
    move = state.dex.move(move_id(name))
    if mon.stay.own_moves is None:
        mon.stay.own_moves = mon.moves
    pp = move.max_pp * 5 // 8
    mon.moves = [MoveSlot(move, pp, pp) if slot.move.id == "mimic" else slot for slot in mon.moves]


def _change_pp(state: BattleState, mon: Pokemon, cause: str, details: list[str]) -> None:
    if slot := reveal(mon, state.dex.move(move_id(details[0]))):
        if cause.endswith("berry"):
            slot.pp = min(slot.pp + _LEPPA_PP * (2 if mon.ability == "ripen" else 1), slot.max_pp)
        else:
            slot.pp = max(slot.pp - int(details[1]), 0) if len(details) > 1 else 0


def _pass_ability(id: str, mon: Pokemon, other: Pokemon | None, abilities: list[str]) -> None:
    if id in ("mummy", "lingeringaroma"):
        mon.learn_ability(id)
        if other:
            other.ability = id
    elif other:  # Between allies the line does not name the abilities that were swapped.
        named = abilities if len(abilities) == 2 and all(abilities) else (other.ability, mon.ability)
        mon.ability, other.ability = named


def _single_move(state: BattleState, mon: Pokemon, event: Event) -> None:
    mon.stay.volatiles[effect_id(event[2])] = None


VOLATILE_HANDLERS: dict[str, Callable[[BattleState, Pokemon, Event], None]] = {
    "-start": _start,
    "-end": _end,
    "-activate": _activate,
    "-singlemove": _single_move,
}
