"""Reads from a request, the simulator's own or a rebuilt one, what each slot may do."""

from functools import cache
from typing import Any

from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.dex import UNKNOWN
from rlkit_converters.showdown.parsing.choice_strings import PASS, SlotChoice

PLAIN_GIMMICKS = {"canTerastallize": "terastallize", "canMegaEvo": "mega", "canUltraBurst": "ultra"}

Targets = tuple[str | None, ...]
"""For each move its target type, or None if it cannot be chosen."""
Offer = tuple[tuple[tuple[str, Targets], ...], tuple[int, ...], bool]
"""All that decides a slot's choices: its moves by gimmick, the Pokemon it may switch to, and if it may pass.

Few offers are ever made, so what follows from one is worth remembering.
"""
_ONLY_PASS: Offer = ((), (), True)


@cache
def legal_targets(target_type: str | None, slot: int, slots: int) -> tuple[int, ...]:
    """The targets that a move may name, where 0 is none. An empty slot is a legal target."""
    if slots == 1:
        return (0,)
    ally = -2 if slot == 0 else -1
    targets = {
        "normal": (ally, 1, 2),
        "any": (ally, 1, 2),
        "adjacentFoe": (1, 2),
        "adjacentAlly": (ally,),
        "adjacentAllyOrSelf": (-2, -1),
        UNKNOWN: (-2, -1, 0, 1, 2),
    }
    return targets.get(target_type or "", (0,))


def slot_choices(request: Request, slot: int, slots: int) -> tuple[SlotChoice, ...]:
    """What one slot may do, before the limits that the two slots put on each other."""
    return choices_in(slot_offer(request, slot, slots), slot, slots)


def slot_offer(request: Request, slot: int, slots: int) -> Offer:
    party = request["side"]["pokemon"]
    if slot >= len(party):
        return _ONLY_PASS
    if "forceSwitch" in request:
        if not request["forceSwitch"][slot]:
            return _ONLY_PASS
        if party[slot].get("reviving"):
            return (), tuple(n for n, mon in enumerate(party, start=1) if _fainted(mon)), False
        return (), _switches(party, slots), bool(forced_passes(request, slots))
    if _fainted(party[slot]) or party[slot].get("commanding"):
        return _ONLY_PASS
    active = request["active"][slot]
    return _moves(active, slots), () if active.get("trapped") else _switches(party, slots), False


def choices_in(offer: Offer, slot: int, slots: int) -> tuple[SlotChoice, ...]:
    moves, switches, may_pass = offer
    aimed = (
        SlotChoice("move", number, target, gimmick)
        for gimmick, targets in moves
        for number, target_type in enumerate(targets, start=1)
        if target_type is not None
        for target in legal_targets(target_type, slot, slots)
    )
    return (*aimed, *(SlotChoice("switch", number) for number in switches), *[PASS] * may_pass)


def forced_passes(request: Request, slots: int) -> int:
    """How many of the slots in a forced switch must stay empty for want of Pokemon."""
    party = request["side"]["pokemon"]
    asked = zip(request.get("forceSwitch", ()), party, strict=False)
    return max(
        sum(forced and not mon.get("reviving") for forced, mon in asked) - len(_switches(party, slots)), 0
    )


def move_target_type(active: dict[str, Any], index: int, gimmick: str) -> str | None:
    """The target type of a slot's move, which a Z-Move or Max Move changes."""
    if gimmick == "zmove" and active.get("canZMove") and active["canZMove"][index]:
        return active["canZMove"][index]["target"]
    if "maxMoves" in active and (gimmick == "dynamax" or not active.get("canDynamax")):
        return active["maxMoves"]["maxMoves"][index]["target"]
    return active["moves"][index].get("target")


def _moves(active: dict[str, Any], slots: int) -> tuple[tuple[str, Targets], ...]:
    max_moves = active["maxMoves"]["maxMoves"] if "maxMoves" in active else []
    usual = _targets(max_moves if max_moves and not active.get("canDynamax") else active["moves"], slots)
    offers = [("", usual)]
    for key, gimmick in PLAIN_GIMMICKS.items():
        if active.get(key):
            offers.append((gimmick, usual))
    if active.get("canZMove"):
        offers.append(("zmove", _targets(active["canZMove"], slots)))
    if active.get("canDynamax"):
        offers.append(("dynamax", _targets(max_moves, slots)))
    return tuple(offers)


def _targets(moves: list[dict[str, Any]], slots: int) -> Targets:
    if slots == 1:
        return tuple([None if not move or move.get("disabled") else "" for move in moves])
    return tuple([None if not move or move.get("disabled") else move.get("target") or "" for move in moves])


def _switches(party: list[dict[str, Any]], slots: int) -> tuple[int, ...]:
    return tuple([n for n, mon in enumerate(party, 1) if n > slots and mon["condition"][-3:] != "fnt"])


def _fainted(mon: dict[str, Any]) -> bool:
    return mon["condition"].endswith("fnt")
