"""The record of one battle: its events, and the teams and choices where they are known."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

from rlkit_converters.showdown.parsing.archives import unpack
from rlkit_converters.showdown.parsing.containers import parse_container
from rlkit_converters.showdown.parsing.header import Header, read_header
from rlkit_converters.showdown.parsing.protocol import SIDES, Event, nickname, parse_events
from rlkit_converters.showdown.parsing.result import find_winner
from rlkit_converters.showdown.parsing.spellings import modernise
from rlkit_converters.showdown.parsing.teams import Team, TeamSource, parse_team
from rlkit_converters.showdown.parsing.timeline import Timeline, build_timeline
from rlkit_data.errors import FormatError

MAX_LINES = 200_000
_CHAT_LINE = re.compile(r"\n(\|(?:c|c:|chat)\|[^\r\n]*)")
_ROOM = re.compile(r">battle-([\w-]+)")


@dataclass(frozen=True)
class BattleRecord:
    """One battle, whatever it was saved as. Build it with `from_file` or `from_lines`.

    Attributes:
        battle: the room's id, or a digest of the events where the log has none.
        header: format, generation, game type, rules, players and ratings.
        winner: "p1", "p2", "tie", or None if the log has no result or cannot tell whose it is.
        teams: by side, the sets that the log gives, in their order before team preview.
        choices: by side, the answers that the server logged, such as "move uturn +2, pass".
        orders: by side, the team's indices as sent into battle, where requests show them.
    """

    battle: str
    header: Header
    events: Sequence[Event] = field(repr=False)
    winner: str | None
    teams: Mapping[str, Team] = field(repr=False)
    choices: Mapping[str, Sequence[str]] = field(repr=False)
    orders: Mapping[str, Sequence[int]] = field(repr=False)
    chat: Sequence[str] = field(repr=False)

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> "BattleRecord":
        """Read a server log, replay JSON, replay page, text log or BattleData JSON, compressed or not."""
        try:
            members = unpack(path)
            member = next(members, None)
            if member is None or next(members, None) is not None:
                raise FormatError("it does not hold exactly one Showdown log. Pass the file of one battle.")
            return cls.from_lines(**member.contents())
        except FormatError as error:
            raise FormatError(f"{path}: {error}") from error

    @classmethod
    def from_text(cls, text: str) -> "BattleRecord":
        """Read the content of a file that `from_file` takes."""
        return cls.from_lines(**parse_container(text))

    @classmethod
    def from_lines(
        cls,
        lines: Iterable[str],
        teams: Mapping[str, TeamSource] | None = None,
        input_log: Iterable[str] = (),
        *,
        battle: str | None = None,
        format: str | None = None,
        ratings: Mapping[str, float] | None = None,
        players: Mapping[str, str] | None = None,
        generation: int | None = None,
    ) -> "BattleRecord":
        """Build a record from what an agent collected.

        Args:
            lines: protocol lines, or messages of several. `|request|` lines give that player's team.
            teams: by side, a packed team or a list of sets.
            input_log: choices in the order made, as `>p1 move 2`. Its `>player` lines may give teams.
            battle, format: used in place of what the lines say.
            ratings: by side, used where the `|player|` lines have none.
            players: by side, names that tell the winner where there are no `|player|` lines.
            generation: used where neither the lines nor the format state one.
        """
        text = "\n".join([lines] if isinstance(lines, str) else lines)
        lines = text.split("\n", MAX_LINES)
        if len(lines) > MAX_LINES:
            raise FormatError(f"it has over {MAX_LINES:,} lines, which is the limit for one battle.")
        events = modernise(parse_events(lines))
        rare = [event for event in events if event[0] in ("request", "start")]
        requested, orders = _read_requests([event for event in rare if event[0] == "request"])
        if any(event[0] == "request" for event in rare):
            events = [event for event in events if event[0] != "request"]
        if rare.count(("start",)) > 1:
            raise FormatError("it holds several battles, one after another. Save each in a file of its own.")
        given = {side: parse_team(team) for side, team in (teams or {}).items() if team}
        if not set(given) <= set(SIDES):
            raise FormatError(f"teams are given for {sorted(given)}. Key them by 'p1' and 'p2'.")
        header = read_header(events, format, ratings, generation)
        room = _ROOM.search("\n".join(lines[:4]))
        choices, joined = _read_input_log(input_log)
        for side in joined.keys() - given.keys() - requested.keys():
            if team := _brought_team(joined[side]):
                given[side] = team
        return cls(
            battle=(battle or (room[1] if room else _digest(events))).removeprefix("battle-"),
            header=header,
            events=events,
            winner=find_winner(events, header, players or {}),
            teams=requested | given,
            choices=choices,
            orders={side: order for side, order in orders.items() if side not in given},
            chat=_CHAT_LINE.findall(f"\n{text}"),
        )

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Those of its events."""
        return frozenset([event[0] for event in self.events])

    @cached_property
    def timeline(self) -> Timeline:
        """Where the decisions of both sides fall among the events."""
        return build_timeline(self.events, self.header, self.choices)


def _read_input_log(lines: Iterable[str]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Each side's choices, and the JSON with which it joined."""
    choices: dict[str, list[str]] = {}
    joined: dict[str, str] = {}
    for line in lines:
        if line[:4] in (">p1 ", ">p2 "):
            choices.setdefault(line[1:3], []).append(line[4:].strip())
        elif line[:11] in (">player p1 ", ">player p2 "):
            joined.setdefault(line[8:10], line[11:])
    return choices, joined


def _brought_team(player: str) -> Team:
    """Empty where the server dealt it, or where a line that the battle can do without is damaged."""
    try:
        return parse_team(json.loads(player).get("team") or ())
    except (AttributeError, RecursionError, ValueError):
        return ()


def _read_requests(requests: Sequence[Event]) -> tuple[dict[str, Team], dict[str, list[int]]]:
    """Each side's team, from its first request, and its order, from the first one after team preview."""
    teams: dict[str, Team] = {}
    orders: dict[str, list[int]] = {}
    for event in requests:
        try:
            request: dict[str, Any] = json.loads("|".join(event[1:]))
            side, party = request["side"]["id"], request["side"]["pokemon"]
            if side not in teams:
                teams[side] = parse_team(party)
            if side not in orders and not request.get("teamPreview"):
                names = [member.name for member in teams[side]]
                orders[side] = [names.index(nickname(entry["ident"])) for entry in party]
        except (KeyError, RecursionError, TypeError, ValueError):
            continue  # The server also sends empty and null requests.
    return teams, {side: order for side, order in orders.items() if len(set(order)) == len(order)}


def _digest(events: Sequence[Event]) -> str:
    """The same for every saved form of a battle: it leaves out names, and HP, which depends on the viewer."""
    parts = [(e[0], e[1][:3], e[2]) for e in events if e[0] in ("poke", "switch", "move")]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
