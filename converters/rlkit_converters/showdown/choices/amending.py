"""The server took every choice in a log, so a rebuilt request that does not offer one is wrong.

That happens in formats with rules of their own, and where a log hides a cause, as of a Pokemon that faints
in disguise. The request is then opened just far enough, and says so with `"amended": true`.
"""

from typing import Any

from rlkit_converters.showdown.choices.codec import number_choice
from rlkit_converters.showdown.choices.legality import PLAIN_GIMMICKS, legal_targets, move_target_type
from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.dex import UNKNOWN
from rlkit_converters.showdown.parsing.choice_strings import SlotChoice, parse_choice
from rlkit_data.errors import FormatError

_KEYS = {gimmick: key for key, gimmick in PLAIN_GIMMICKS.items()}

Change = tuple[dict[str, Any], str, Any]  # A part of the request, a key, and its new value.


def amend(request: Request, choice: str, slots: int) -> None:
    """Make a request for moves or switches offer `choice`."""
    if request.get("teamPreview"):
        return
    try:
        parts = number_choice(parse_choice(choice), request, slots)
    except FormatError:
        return
    for slot, part in enumerate(parts[:slots]):
        active = request["active"][slot] if slot < len(request.get("active", ())) else {"moves": []}
        if part.verb == "switch" and 0 < part.number <= len(request["side"]["pokemon"]):
            changes = _for_switch(request, active, slot, part)
        elif part.verb == "move" and 0 < part.number <= len(active["moves"]):
            changes = _for_move(active, part, slot, slots)
        else:
            continue
        for entry, key, value in changes:
            entry[key] = value
            request["amended"] = request["inexact"] = True


def _for_switch(request: Request, active: dict[str, Any], slot: int, part: SlotChoice) -> list[Change]:
    party = request["side"]["pokemon"]
    leaving, entering = party[slot] if slot < len(party) else {}, party[part.number - 1]
    changes: list[Change] = [(active, "trapped", False)] if active.get("trapped") else []
    if leaving.get("commanding") and "active" in request:
        changes.append((leaving, "commanding", False))
    if entering["condition"].endswith("fnt") != bool(leaving.get("reviving")):
        changes.append((entering, "condition", "0 fnt" if leaving.get("reviving") else "100/100"))
    return changes


def _for_move(active: dict[str, Any], part: SlotChoice, slot: int, slots: int) -> list[Change]:
    index, unknown = part.number - 1, [{"move": UNKNOWN, "target": UNKNOWN} for _ in active["moves"]]
    if part.gimmick == "zmove":
        offered = active.get("canZMove")
        return [] if offered and offered[index] else [(active, "canZMove", unknown)]
    if part.gimmick == "dynamax" and "canDynamax" not in active:
        return [(active, "canDynamax", True), (active, "maxMoves", {"maxMoves": unknown})]
    maxed = "maxMoves" in active and (part.gimmick == "dynamax" or "canDynamax" not in active)
    move = (active["maxMoves"]["maxMoves"] if maxed else active["moves"])[index]
    changes: list[Change] = [(move, "disabled", False)] if move.get("disabled") else []
    if part.gimmick in _KEYS and not active.get(_KEYS[part.gimmick]):
        changes.append((active, _KEYS[part.gimmick], True))
    if part.target not in legal_targets(move_target_type(active, index, part.gimmick), slot, slots):
        changes.append((move, "target", UNKNOWN))
    return changes
