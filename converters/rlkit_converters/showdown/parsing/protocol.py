"""The words of Showdown's protocol: events, ids, details and health."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from rlkit_data.errors import FormatError

# One line cut at its bars: `|-damage|p1a: Rex|45/100` is ("-damage", "p1a: Rex", "45/100").
Event = tuple[str, ...]

SIDES = ("p1", "p2")
OPPONENT = {"p1": "p2", "p2": "p1"}
# Side and slot of a Pokemon on the field, by the first three characters of its ident.
PLACES = {"p1a": ("p1", 0), "p1b": ("p1", 1), "p2a": ("p2", 0), "p2b": ("p2", 1)}

GIMMICK_EVENTS = {"-terastallize": "terastallize", "-mega": "mega", "-burst": "ultra", "-zpower": "zmove"}
HEALTH_AT = {"switch": 3, "drag": 3, "-damage": 2, "-heal": 2, "-sethp": 2}

_ROOM_EVENTS = {
    *("c", "c:", "chat"),
    *("j", "J", "join", "l", "L", "leave", "n", "N", "name", "title", "init", "deinit", "t:", ":", "badge"),
    *("raw", "html", "uhtml", "uhtmlchange", "inactive", "inactiveoff", "error", "debug", "seed"),
}
# How many parts an event needs. Kinds that are not listed change nothing, so any length will do.
_LENGTHS = {
    kind: length
    for length, kinds in {
        2: "turn faint win gen gametype tier rule player -weather -fieldstart -fieldend -fieldactivate "
        "-mustrecharge -clearboost -clearnegativeboost -clearpositiveboost -invertboost -endability "
        "-cureteam -mega -burst -zpower -anim -activate",
        3: "move cant swap poke teamsize showteam replace detailschange -formechange -damage -heal -sethp "
        "-status -curestatus -sidestart -sideend -start -end -item -enditem -ability -terastallize "
        "-transform -prepare -singleturn -singlemove -copyboost -swapboost",
        4: "switch drag -boost -unboost -setboost",
    }.items()
    for kind in kinds.split()
}
_NOT_ID = re.compile(r"[^a-z0-9]+")
# Until 2013 it stood in brackets, after the amount lost or gained: `75 (12/48)`.
_HEALTH = re.compile(r"(?:[^(]*\()?\s*(\d{1,9})(?:/(\d{1,9}))?[a-z]?(?: (\w+))?")


class Details(NamedTuple):
    species: str  # An id. Team preview may give only the family: `Urshifu-*` is "urshifu".
    level: int
    gender: str
    tera_type: str


def parse_events(lines: Iterable[str]) -> list[Event]:
    """The battle's events, without chat and other room traffic, and one version of each `|split|`."""
    events: list[Event] = []
    stream = iter(lines)
    for line in stream:
        parts = line.strip(" \t\r\n").split("|")
        if parts[0] or len(parts) == 1:
            continue
        if parts[1] == "split":
            # For its side and then for all; or without a side, for spectators, p1, p2 and the server.
            versions = list(islice(stream, 2)) if len(parts) > 2 else list(islice(stream, 4))[::-1]
            events += parse_events(islice(filter(str.strip, versions), 1))
        elif len(parts) <= _LENGTHS.get(parts[1], 0):
            if any(rest.strip() for rest in stream):  # Otherwise the log was cut off in its last line.
                raise FormatError(f"the line '{line[:80]}' is incomplete. Save the log again.")
        elif parts[1] not in _ROOM_EVENTS and (parts[1] or len(parts) == 2):
            events.append(tuple(parts[1:]))
    return events


@lru_cache(maxsize=1 << 14)
def to_id(name: str) -> str:
    return _NOT_ID.sub("", unicodedata.normalize("NFKD", name).lower())


@lru_cache(maxsize=1 << 12)
def effect_id(effect: str) -> str:
    """The id of `move: Leech Seed`, `ability: Static` or plain `Leech Seed`."""
    kind, colon, name = effect.partition(":")
    return to_id(name if colon and kind.strip() in ("move", "ability", "item") else effect)


@lru_cache(maxsize=1 << 12)
def move_id(name: str) -> str:
    """The id under which a move is chosen. Sets and requests add a type or a power to some."""
    id = effect_id(name)
    if id.startswith("hiddenpower"):
        return "hiddenpower"
    return id.rstrip("0123456789") if id.startswith(("return", "frustration")) else id


def nickname(ident: str) -> str:
    return ident.partition(":")[2].strip()


def tag(event: Event, name: str) -> str | None:
    """The text after a tag such as `[from]`, or None if the event lacks it."""
    for part in event[2:]:
        if part.startswith(name):
            return part[len(name) :].strip()
    return None


@lru_cache(maxsize=1 << 13)
def parse_details(details: str) -> Details:
    species, *notes = (part.strip() for part in details.split(","))
    level, gender, tera_type = 100, "", ""
    for note in notes:
        if note in ("M", "F"):
            gender = note
        elif note.startswith("tera:"):
            tera_type = to_id(note[5:])
        elif note[:1] == "L" and note[1:].isdecimal():
            level = min(int(note[1:]), 9999)
    return Details(to_id(species), level, gender, tera_type)


@lru_cache(maxsize=1 << 16)
def parse_health(health: str) -> tuple[int, int, str]:
    """HP, maximum HP and status. `0 fnt` states no maximum and gives 0."""
    match = _HEALTH.match(health)
    if not match or (int(match[1]) and not int(match[2] or 0)):
        raise ValueError(f"'{health}' is not a health such as 45/100")
    return int(match[1]), int(match[2] or 0), match[3] or ""


def public_event(event: Event) -> Event:
    """An event of one of the kinds in `HEALTH_AT`, as the opponent sees it."""
    at = HEALTH_AT[event[0]]
    health = _public_health(event[at])
    return event if health == event[at] else (*event[:at], health, *event[at + 1 :])


@lru_cache(maxsize=1 << 16)
def _public_health(health: str) -> str:
    """Health as the opponent sees it: in percent, rounded up, and 100 only when full."""
    hp, max_hp, status = parse_health(health)
    if not hp:
        return "0 fnt"
    percent = 100 if hp >= max_hp else min(-(-100 * hp // max_hp), 99)
    return f"{percent}/100 {status}".rstrip()
