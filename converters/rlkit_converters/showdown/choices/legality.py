"""Reads from a request, the simulator's own or a rebuilt one, what each slot may do."""

from functools import cache
from typing import Any

from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.dex import UNKNOWN
from rlkit_converters.showdown.parsing.choice_strings import PASS, SlotChoice

PLAIN_GIMMICKS = {"canTerastallize": "terastallize", "canMegaEvo": "mega", "canUltraBurst": "ultra"}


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


def slot_choices(request: Request, slot: int, slots: int) -> list[SlotChoice]:
    """What one slot may do, before the limits that the two slots put on each other."""
    party = request["side"]["pokemon"]
    if slot >= len(party):
        return [PASS]
    if "forceSwitch" in request:
        if not request["forceSwitch"][slot]:
            return [PASS]
        if party[slot].get("reviving"):
            return [SlotChoice("switch", n) for n, mon in enumerate(party, start=1) if _fainted(mon)]
        return _switches(party, slots) + [PASS] * bool(forced_passes(request, slots))
    if _fainted(party[slot]) or party[slot].get("commanding"):
        return [PASS]
    active = request["active"][slot]
    return _moves(active, slot, slots) + ([] if active.get("trapped") else _switches(party, slots))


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


def _moves(active: dict[str, Any], slot: int, slots: int) -> list[SlotChoice]:
    max_moves = active["maxMoves"]["maxMoves"] if "maxMoves" in active else None
    usual = max_moves if max_moves and not active.get("canDynamax") else active["moves"]
    offers = [("", usual)]
    offers += [(gimmick, usual) for key, gimmick in PLAIN_GIMMICKS.items() if active.get(key)]
    if active.get("canZMove"):
        offers.append(("zmove", active["canZMove"]))
    if active.get("canDynamax"):
        offers.append(("dynamax", max_moves))
    return [
        choice
        for gimmick, moves in offers
        for number, move in enumerate(moves, start=1)
        if move and not move.get("disabled")
        for choice in _aimed(number, gimmick, legal_targets(move.get("target"), slot, slots))
    ]


@cache
def _aimed(number: int, gimmick: str, targets: tuple[int, ...]) -> tuple[SlotChoice, ...]:
    return tuple(SlotChoice("move", number, target, gimmick) for target in targets)


def _switches(party: list[dict[str, Any]], slots: int) -> list[SlotChoice]:
    return [SlotChoice("switch", n + 1) for n in range(slots, len(party)) if not _fainted(party[n])]


def _fainted(mon: dict[str, Any]) -> bool:
    return mon["condition"].endswith("fnt")
