"""What a log says about its battle before the first move: format, rules and players."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rlkit_converters.showdown.dex import LATEST_GENERATION, UNKNOWN, debut
from rlkit_converters.showdown.parsing.protocol import GIMMICK_EVENTS, SIDES, Event, parse_details, to_id
from rlkit_data.errors import FormatError

_SLOTS = {"singles": 1, "doubles": 2}
_UNSUPPORTED = {"freeforall": "free-for-all (freeforall)"}
_GENERATION = re.compile(r"gen(\d)")
_OLDEST_UNMARKED = 5  # Showdown opened in this generation, and began to write `|gen|` in the next.
_DEBUTS = {"mega": 6, "zmove": 7, "ultra": 7, "dynamax": 8, "terastallize": 9}


@dataclass(frozen=True)
class Header:
    format: str
    generation: int
    game_type: str
    picks: int | None  # How many Pokemon team preview selects; None if all of them play.
    gimmicks: frozenset[str]  # Those of `GIMMICKS` that the rules leave possible, or the log shows.
    rules: frozenset[str]
    champions: bool  # The rules of Pokemon Champions, whose PP and stats the dex does not have.
    players: Mapping[str, str]
    ratings: Mapping[str, float]
    generation_stated: bool = True  # If not, it is the earliest that has all that the log shows.

    @property
    def slots(self) -> int:
        return _SLOTS[self.game_type]


def read_header(
    events: Sequence[Event],
    format: str | None = None,
    ratings: Mapping[str, float] | None = None,
    generation: int | None = None,
) -> Header:
    """Raises FormatError unless the events are those of one singles or doubles battle.

    `generation` counts where neither the events nor the format state one.
    """
    facts: dict[str, str] = {}
    rules, players, listed_ratings = set(), {}, {}
    previewed: Counter[str] = Counter()
    sizes = {}
    for event in events:
        kind = event[0]
        if kind == "turn":
            break
        if kind in ("gametype", "gen", "tier", "teampreview"):
            facts[kind] = "".join(event[1:2]).strip()
        elif kind == "rule":
            rules.add(to_id(event[1].partition(":")[0]))
        elif kind == "poke":
            previewed[event[1]] += 1
        elif kind == "teamsize" and event[2].isdecimal():
            sizes[event[1]] = int(event[2])
        elif kind == "player" and len(event) > 2 and event[2]:
            players[event[1]] = event[2]
            if len(event) > 4 and event[4].isdecimal():
                listed_ratings[event[1]] = float(event[4])
        elif kind == "switch":
            facts["fielded"] = facts.get("fielded", "") + event[1][2:3]

    fielded = facts.get("fielded", "")
    if not (players or fielded or "gametype" in facts):
        raise FormatError("it has no '|player|' or '|switch|' line. Pass the whole log of a battle.")
    implied = "triples" if "c" in fielded else "doubles" if "b" in fielded else "singles"
    game_type = to_id(facts.get("gametype", implied))
    if game_type not in _SLOTS:
        raise FormatError(
            f"it is a {_UNSUPPORTED.get(game_type, game_type)} battle, and only singles and doubles "
            "are supported. Leave it out."
        )

    format = to_id(format or facts.get("tier", "")) or UNKNOWN
    named, used = _GENERATION.match(format), _gimmicks_used(events)
    stated = facts.get("gen") or (named and named[1]) or generation
    number = str(stated or _earliest_generation(events, used))
    if not number.isdecimal() or int(number) < 1:
        raise FormatError(f"'|gen|{number}' does not give a generation. Save the log again.")
    generation = min(int(number), LATEST_GENERATION)
    picks = next((size for side, size in sizes.items() if size < previewed[side]), None)
    if facts.get("teampreview", "").isdecimal():
        picks = int(facts["teampreview"]) or None
    champions = "champions" in format and "championship" not in format
    known = dict(ratings or {}) | listed_ratings
    return Header(
        format=format,
        generation=generation,
        game_type=game_type,
        picks=picks,
        gimmicks=_gimmicks(generation, format, rules, champions) | used,
        champions=champions,
        rules=frozenset(rules),
        players=players,
        ratings={side: known[side] for side in SIDES if 0 < known.get(side, 0) < math.inf},
        generation_stated=bool(stated),
    )


def _gimmicks_used(events: Sequence[Event]) -> set[str]:
    """Whatever its name and its rules say, a format allows these."""
    used = {GIMMICK_EVENTS[kind] for kind in GIMMICK_EVENTS.keys() & {event[0] for event in events}}
    return used | {"dynamax" for event in events if event[0] == "-start" and event[2] == "Dynamax"}


def _earliest_generation(events: Sequence[Event], gimmicks: set[str]) -> int:
    species = {parse_details(event[2]).species for event in events if event[0] in ("poke", "switch", "drag")}
    return max([_OLDEST_UNMARKED, *map(debut, species), *(_DEBUTS[gimmick] for gimmick in gimmicks)])


def _gimmicks(generation: int, format: str, rules: set[str], champions: bool) -> frozenset[str]:
    # Formats that bring back or drop a gimmick do not always announce it with a rule.
    national = "nationaldex" in format or "natdex" in format
    z_moves = generation == 7 or (national and generation > 7)
    possible = {
        "terastallize": generation == 9 and not champions and "terastalclause" not in rules,
        "mega": generation in (6, 7) or national or champions,
        "zmove": z_moves and "zmoveclause" not in rules,
        "ultra": z_moves,
        "dynamax": generation == 8 and "bdsp" not in format and "dynamaxclause" not in rules,
    }
    return frozenset(gimmick for gimmick, allowed in possible.items() if allowed)
