"""Replays a battle from one side's view, event by event or decision by decision."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rlkit_converters.showdown.choices.amending import amend
from rlkit_converters.showdown.choices.requests import Request, build_request, is_exact
from rlkit_converters.showdown.choices.sightings import Witness
from rlkit_converters.showdown.parsing.choice_strings import TEAM_PREVIEW, format_team_choice
from rlkit_converters.showdown.parsing.protocol import SIDES, Event
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.parsing.timeline import DecisionPoint
from rlkit_converters.showdown.state.battle import BattleState
from rlkit_converters.showdown.state.hindsight import recall_team
from rlkit_converters.showdown.state.illusion import see_through
from rlkit_converters.showdown.state.tracker import HANDLED, Tracker
from rlkit_data.errors import FormatError

_NAMED_SWITCH = re.compile(r"switch +(?!\d+ *(,|$))")  # Its number takes the party's names.


@dataclass(frozen=True)
class Decision:
    """One request to a player and its answer.

    Attributes:
        kind: "teampreview", "move" (the start of a turn) or "switch" (a forced one).
        turn: the last turn that has begun; 0 at team preview.
        request: what the simulator sent, rebuilt.
        choice: the answer, as the server logged it or as the events show it; None if the log hides it.
        position: how many of the record's events came before.
    """

    kind: str
    turn: int
    request: Request
    choice: str | None
    position: int

    @property
    def exact(self) -> bool:
        """Whether everything that the request offers was certainly legal."""
        return is_exact(self.request)


class BattleIterator:
    """One pass through a battle, as the player on `side` saw it or, if `omniscient`, with all the log has.

    `state` changes in place. `events` and `decisions` share the pass, so they can be mixed. Where the log
    does not give the side's team, `hindsight` fills in all that it reveals of it, and nothing of the foe's.
    """

    def __init__(
        self, record: BattleRecord, side: str = "p1", *, omniscient: bool = False, hindsight: bool = True
    ) -> None:
        if side not in SIDES:
            raise FormatError(f"side is {side!r}. Pass 'p1' or 'p2'.")
        self.record, self.side = record, side
        self._events, self._doubtful, recalled = record.events, set[int](), None
        team = record.teams.get(side)
        if team is None or any(point.logged is None for point in record.timeline.points[side]):
            unmasked, self._doubtful = see_through(
                record.events, side, any(known.ability == "illusion" for known in team or ())
            )
            if team is None and hindsight:
                self._events, recalled = unmasked, recall_team(record, side, unmasked, self._doubtful)
            else:
                self._doubtful |= {i for i, event in enumerate(unmasked) if event is not record.events[i]}
        self._tracker = Tracker(record.header, side, record.teams, SIDES if omniscient else (side,), recalled)
        self._tracker.orders = {**record.orders, **record.timeline.orders}
        self._tracker.expects_illusion = "replace" in record.kinds
        self._witness = Witness(self._events, self.state, self._doubtful)
        self._position = 0

    @property
    def state(self) -> BattleState:
        return self._tracker.state

    def __iter__(self) -> Iterator[Decision]:
        return self.decisions()

    def events(self) -> Iterator[Event]:
        """Apply each remaining event, and yield it as this side saw it."""
        events, arrivals = self._events, self.record.timeline.arrivals
        while (index := self._position) < len(events):
            self._position = index + 1
            yield self._tracker.apply(events[index], arrivals.get(index))

    def decisions(self, *, brief: bool = False) -> Iterator[Decision]:
        """Stop at each remaining decision, with `state` as it was just before; then go on to the end.

        `brief` requests are quicker. They have only what a mask needs, and are not amended.
        """
        for point in self.record.timeline.points[self.side]:
            if point.position >= self._position:
                self._advance(point.position)
                self.state.kind = point.kind
                named = point.logged is not None and _NAMED_SWITCH.search(point.logged)
                request = build_request(self._tracker, point, brief and not named)
                if (
                    not self.state.own.ordered
                    and min(self._doubtful, default=point.position) < point.position
                ):
                    request["inexact"] = True
                choice = self._choice(point, request)
                if not brief and choice is not None:
                    amend(request, choice, self.state.own.slots)
                yield Decision(point.kind, self.state.turn, request, choice, point.position)
        self._advance(len(self.record.events))

    def _advance(self, position: int) -> None:
        events, arrival, apply = self._events, self.record.timeline.arrivals.get, self._tracker.apply
        for index in range(self._position, position):
            if events[index][0] in HANDLED:
                apply(events[index], arrival(index))
        self._position = position

    def _choice(self, point: DecisionPoint, request: Request) -> str | None:
        if point.logged is not None and self.side in self.record.teams:
            return point.logged
        order = self._tracker.orders.get(self.side)
        if point.kind == TEAM_PREVIEW and order:
            return point.logged or format_team_choice(index + 1 for index in order)
        return self._witness.choice(point, request)
