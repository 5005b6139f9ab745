"""A battle in progress, kept in the same state that a log's iterator builds."""

import json
from collections.abc import Iterable, Sequence

from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.iterator import Decision
from rlkit_converters.showdown.parsing.choice_strings import MOVE, SWITCH, TEAM_PREVIEW
from rlkit_converters.showdown.parsing.header import read_header
from rlkit_converters.showdown.parsing.protocol import (
    PLACES,
    Event,
    move_id,
    nickname,
    parse_events,
    parse_health,
)
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.parsing.teams import parse_team
from rlkit_converters.showdown.state.battle import BattleState, MoveSlot, Pokemon
from rlkit_converters.showdown.state.tracker import COPIED_PP, Tracker
from rlkit_data.errors import FormatError


class LiveBattle:
    """Follows one player's stream from the simulator or a server.

    `feed` it all that arrives. Once a request and the events that lead up to it are in, `decision` gives
    what to answer, and `state` is ready for an `Embedder`.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._events: list[Event] = []
        self._position = 0
        self._request: Request | None = None
        self._tracker: Tracker | None = None

    @property
    def state(self) -> BattleState:
        if self._tracker is None:
            raise FormatError("the battle has no state before its first decision. Call decision() first.")
        return self._tracker.state

    def feed(self, message: str | Iterable[str]) -> None:
        """Take one message, or several lines."""
        lines = (message if isinstance(message, str) else "\n".join(message)).split("\n")
        self._lines += lines
        for event in parse_events(lines):
            if event[0] != "request":
                self._events.append(event)
            elif text := "|".join(event[1:]):
                self._request = json.loads(text)

    def decision(self) -> Decision | None:
        """The latest request, once; None if there is none to answer. Its `choice` is None."""
        request, self._request = self._request, None
        if not request:
            return None
        tracker = self._catch_up(request)
        if request.get("wait"):
            return None
        kind = TEAM_PREVIEW if request.get("teamPreview") else SWITCH if "forceSwitch" in request else MOVE
        tracker.state.kind = kind
        return Decision(kind, tracker.state.turn, request, None, self._position)

    def record(self, input_log: Iterable[str] = ()) -> BattleRecord:
        """The battle so far. `input_log` lists this player's accepted choices, as `>p1 move 2`."""
        return BattleRecord.from_lines(self._lines, input_log=input_log)

    def _catch_up(self, request: Request) -> Tracker:
        side, party = request["side"]["id"], request["side"]["pokemon"]
        if self._tracker is None:
            self._tracker = Tracker(read_header(self._events), side, {side: parse_team(party)}, (side,))
        tracker, own = self._tracker, self._tracker.state.own
        members = _match(own.party or own.roster, party)
        if not tracker.state.started and not request.get("teamPreview"):
            tracker.orders[side] = [own.roster.index(mon) for mon in members]
        pending = self._events[self._position :]
        entries = _latest_entries(pending, side)
        for index, event in enumerate(pending):
            newcomer = members[entries[index]] if index in entries and own.party else None
            tracker.apply(event, own.party.index(newcomer) if newcomer else None)
        self._position = len(self._events)
        if tracker.state.started:
            _adopt(tracker.state, members, request)
        return tracker


def _match(known: Sequence[Pokemon | None], party: Sequence[Request]) -> list[Pokemon]:
    """Our Pokemon in the request's order."""
    left = [mon for mon in known if mon]
    members = []
    for entry in party:
        namesakes = [mon for mon in left if mon.name == nickname(entry["ident"])]
        if not namesakes:
            raise FormatError(
                f"the request names {entry['ident']}, of another team. Use one LiveBattle a battle."
            )
        moves = tuple(map(move_id, entry["moves"]))
        members.append(max(namesakes, key=lambda mon: bool(mon.set and mon.set.moves == moves)))
        left.remove(members[-1])
    return members


def _latest_entries(events: Sequence[Event], side: str) -> dict[int, int]:
    """The switch events that brought in those now on the field, with their slots."""
    entries: dict[int, int] = {}
    for index, event in enumerate(events):
        if event[0] in ("switch", "drag") and event[1][:2] == side:
            entries[PLACES[event[1][:3]][1]] = index
        elif event[0] == "swap" and event[1][:2] == side:
            entries = {1 - slot: entry for slot, entry in entries.items()}
    return {entry: slot for slot, entry in entries.items()}


def _adopt(state: BattleState, members: list[Pokemon], request: Request) -> None:
    """The request is the authority on one's own side."""
    state.own.party[: len(members)] = members
    entries = request["side"]["pokemon"]
    for mon, entry, told in zip(members, entries, parse_team(entries), strict=True):
        mon.hp, max_hp, _ = parse_health(entry["condition"])
        mon.max_hp, mon.item, mon.ability = max_hp or mon.max_hp, told.item, entry.get("ability", mon.ability)
        transformed, ids = "transform" in mon.stay.volatiles, [move_id(move) for move in entry["moves"]]
        if transformed and ids != [slot.move.id for slot in mon.moves]:
            mon.moves = [MoveSlot(state.dex.move(id), COPIED_PP, COPIED_PP) for id in ids]
            mon.moves_complete = True
        if not transformed and mon.set and told.stats and told.stats != mon.set.stats:
            mon.set, mon.stats_by_forme = mon.set._replace(stats=told.stats), {}
    for mon, active in zip(members, request.get("active", ()), strict=False):
        for offered in active["moves"] if active else ():
            if "pp" in offered and (slot := mon.move_slot(offered["id"])):
                slot.pp = offered["pp"]
