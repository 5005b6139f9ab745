"""Showdown's choice strings, such as `move 2 +1 terastallize, switch 3` and `team 4, 1, 2, 5`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rlkit_converters.showdown.parsing.protocol import move_id
from rlkit_data.errors import FormatError

TEAM_PREVIEW, MOVE, SWITCH = "teampreview", "move", "switch"
DECISION_KINDS = (TEAM_PREVIEW, MOVE, SWITCH)
GIMMICKS = ("terastallize", "mega", "zmove", "dynamax", "ultra")
ONLY_OPTIONS = ("struggle", "recharge", "fight")  # In no set; each is offered alone, as move 1.

_SYNONYMS = {"terastal": "terastallize", "megax": "mega", "megay": "mega", "max": "dynamax"}
_TARGET = re.compile(r"[+-]?[12]")


class SlotChoice(NamedTuple):
    """What one slot does."""

    verb: str  # "move", "switch" or "pass"
    number: int = 0  # The move slot or party position, from 1; 0 if `name` is given instead.
    target: int = 0  # +1 and +2 are the foe's slots, -1 and -2 one's own.
    gimmick: str = ""
    name: str = ""

    def __str__(self) -> str:
        return _spelled(self)


@lru_cache(maxsize=1 << 10)
def _spelled(part: SlotChoice) -> str:
    target = f"{part.target:+}" if part.target else ""
    return " ".join(filter(None, (part.verb, str(part.number or part.name), target, part.gimmick)))


PASS = SlotChoice("pass")


@lru_cache(maxsize=1 << 14)
def parse_choice(choice: str) -> tuple[SlotChoice, ...]:
    """The slots of a move or switch choice."""
    return tuple(_parse_slot(part.split(), choice) for part in choice.split(","))


def parse_team_choice(choice: str) -> tuple[int, ...]:
    """The party positions, from 1, of `team 4, 1, 2, 5` or `team 4125`."""
    verb, _, listed = choice.strip().partition(" ")
    parts = [part.strip() for part in (listed.split(",") if "," in listed else listed.replace(" ", ""))]
    if verb == "team" and parts and all(part.isdecimal() for part in parts):
        positions = tuple(map(int, parts))
        if min(positions) > 0 and len(set(positions)) == len(positions):
            return positions
    raise FormatError(f"'{choice}' is not a team choice. Write one like 'team 4, 1, 2, 5'.")


def format_choice(slots: Iterable[SlotChoice]) -> str:
    return ", ".join(map(str, slots))


def format_team_choice(positions: Iterable[int]) -> str:
    return "team " + ", ".join(map(str, positions))


def _parse_slot(words: list[str], choice: str) -> SlotChoice:
    if words == ["pass"]:
        return PASS
    if len(words) < 2 or words[0] not in ("move", "switch"):
        raise FormatError(f"'{choice}' is not a choice. Write one like 'move 1 +2, switch 3'.")
    verb, target, gimmick = words[0], 0, ""
    while verb == "move" and len(words) > 2:
        word = _SYNONYMS.get(words[-1], words[-1])
        if word in GIMMICKS and not gimmick:
            gimmick = word
        elif _TARGET.fullmatch(word) and not target:
            target = int(word)
        else:
            break
        words.pop()
    subject = " ".join(words[1:])
    if subject.isdecimal():
        return SlotChoice(verb, int(subject), target, gimmick)
    return SlotChoice(verb, 0, target, gimmick, move_id(subject) if verb == "move" else subject)
