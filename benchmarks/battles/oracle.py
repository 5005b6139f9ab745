"""The choices that a simulator's request allows, listed the slow and obvious way.

It shares no code with the converter, so that masks can be checked against it.
"""

from itertools import permutations, product
from typing import Any

Request = dict[str, Any]


def is_exact(request: Request) -> bool:
    return not any(
        slot.get("maybeTrapped") or slot.get("maybeDisabled") for slot in request.get("active", [])
    )


def legal_choices(request: Request) -> set[str]:
    party = request["side"]["pokemon"]
    if request.get("teamPreview"):
        orders = permutations(range(1, len(party) + 1), request.get("maxChosenTeamSize", len(party)))
        return {"team " + ", ".join(map(str, order)) for order in orders}
    slots = len(request.get("active") or request["forceSwitch"])
    bench = [f"switch {n}" for n, mon in enumerate(party, 1) if n > slots and "fnt" not in mon["condition"]]
    choices = set()
    for parts in product(*(_slot(request, slot, slots, bench) for slot in range(slots))):
        switches = [part for part in parts if part.startswith("switch")]
        gimmicks = [part.split()[-1] for part in parts if part[-1].isalpha() and part != "pass"]
        reviving = any(mon.get("reviving") for mon in party[:slots])
        needed = min(sum(request.get("forceSwitch", [])), 1 if reviving else len(bench))
        if len(set(switches)) == len(switches) >= needed and len(set(gimmicks)) == len(gimmicks):
            choices.add(", ".join(parts))
    return choices


def _slot(request: Request, slot: int, slots: int, bench: list[str]) -> list[str]:
    party = request["side"]["pokemon"]
    if "forceSwitch" in request:
        if not request["forceSwitch"][slot]:
            return ["pass"]
        if party[slot].get("reviving"):
            return [f"switch {n}" for n, mon in enumerate(party, 1) if "fnt" in mon["condition"]]
        return [*bench, "pass"]
    if "fnt" in party[slot]["condition"] or party[slot].get("commanding"):
        return ["pass"]
    active = request["active"][slot]
    max_moves = active.get("maxMoves", {}).get("maxMoves", [])
    moves = max_moves if max_moves and not active.get("canDynamax") else active["moves"]
    variants = {
        "": moves,
        " terastallize": moves if active.get("canTerastallize") else [],
        " mega": moves if active.get("canMegaEvo") else [],
        " ultra": moves if active.get("canUltraBurst") else [],
        " zmove": active.get("canZMove", []),
        " dynamax": max_moves if active.get("canDynamax") else [],
    }
    choices = [] if active.get("trapped") else list(bench)
    for suffix, offered in variants.items():
        for number, move in enumerate(offered, 1):
            if move and not move.get("disabled"):
                choices += [f"move {number}{t}{suffix}" for t in _targets(move.get("target"), slot, slots)]
    return choices


def _targets(kind: str | None, slot: int, slots: int) -> list[str]:
    foes, own, ally = [" +1", " +2"], f" -{slot + 1}", f" -{2 - slot}"
    if slots == 2 and kind in ("normal", "any"):
        return [*foes, ally]
    if slots == 2 and kind in ("adjacentFoe", "adjacentAlly", "adjacentAllyOrSelf"):
        return {"adjacentFoe": foes, "adjacentAlly": [ally], "adjacentAllyOrSelf": [own, ally]}[kind]
    return [""]
