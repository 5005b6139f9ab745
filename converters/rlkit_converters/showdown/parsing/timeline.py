"""Finds where each side had to decide, and pairs those points with the choices a server logged.

A log does not mark its decisions. Team preview and each `|turn|` are one for both sides; the others are
forced switches, which show only as a `|switch|` that the turn's choice does not account for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rlkit_converters.showdown.parsing.choice_strings import (
    MOVE,
    SWITCH,
    TEAM_PREVIEW,
    parse_choice,
    parse_team_choice,
)
from rlkit_converters.showdown.parsing.header import Header
from rlkit_converters.showdown.parsing.protocol import PLACES, SIDES, Event, effect_id, move_id, nickname, tag
from rlkit_data.errors import FormatError

MAX_DECISIONS = 5_000  # For one side. Showdown ends a battle after 1,000 turns.
_EJECTORS = frozenset({"ejectbutton", "ejectpack", "emergencyexit", "wimpout"})
_SIGNS_OF_PLAY = frozenset(
    {"move", "cant", "switch", "upkeep", "-activate", "-terastallize", "-damage", "-heal"}
)


@dataclass(slots=True)
class DecisionPoint:
    kind: str
    position: int  # The player has seen events[:position].
    entries: list[int]  # By slot, the event at which its Pokemon came in.
    forced: list[bool] = field(default_factory=list)  # By slot, whether a forced switch asks for it.
    reviving: int | None = None  # The slot that used Revival Blessing.
    answers: dict[int, int] = field(default_factory=dict)  # By slot, the event of its chosen switch.
    # By slot, the move that the Pokemon turned out to be held to, or "" if it was free.
    locks: dict[int, str] = field(default_factory=dict)
    deeds: dict[int, str] = field(default_factory=dict)  # By slot, the move that it was seen to choose.
    logged: str | None = None


@dataclass
class Timeline:
    points: dict[str, list[DecisionPoint]]  # By side.
    # For switch events, the true party index of the newcomer, whom Illusion may disguise.
    arrivals: dict[int, int] = field(default_factory=dict)
    orders: dict[str, list[int]] = field(default_factory=dict)  # The team's indices as sent in.
    misfits: dict[str, str] = field(default_factory=dict)  # The first logged choice that did not fit.


@dataclass(slots=True)
class _Occupant:
    name: str
    entry: int
    free: bool = False  # It has not acted this turn, so a switch is what its player chose.
    fainted: bool = False
    ejected: bool = False
    returning: bool = False  # Its next switch event needs no decision.


def build_timeline(events: Sequence[Event], header: Header, choices: Mapping[str, Sequence[str]]) -> Timeline:
    finder = _Finder(header)
    for index, event in enumerate(events):
        if handler := _HANDLERS.get(event[0]):
            handler(finder, index, event)
    timeline = Timeline(finder.points)
    for side, points in timeline.points.items():
        if len(points) > MAX_DECISIONS:
            raise FormatError(f"{side} has over {MAX_DECISIONS:,} decisions, which is the limit.")
        _attach_choices(timeline, side, choices.get(side, ()))
        # The request at which a log stops was never answered. If it is the only one, it stays, so
        # that the battle and its result are not lost.
        if len(points) > 1 and points[-1].logged is None:
            rest = events[points[-1].position :]
            if not any(event[0] in _SIGNS_OF_PLAY for event in rest):
                points.pop()
    return timeline


def _attach_choices(timeline: Timeline, side: str, choices: Sequence[str]) -> None:
    for point, choice in zip(timeline.points[side], choices, strict=False):
        if choice in ("default", "auto"):
            continue
        try:
            if point.kind == TEAM_PREVIEW:
                timeline.orders[side] = [position - 1 for position in parse_team_choice(choice)]
            elif point.answers or point.kind == SWITCH:
                timeline.arrivals.update(_arrivals(point, choice))
        except FormatError:
            timeline.misfits[side] = choice
            return
        point.logged = choice
        if choice == "move fight":  # Generation 1's only button for a sleeping, frozen or wrapped Pokemon.
            point.locks[0] = "fight"
        elif "move struggle" in choice:
            slots = enumerate(part.split()[:2] for part in choice.split(","))
            point.locks |= {slot: "struggle" for slot, words in slots if words == ["move", "struggle"]}


def _arrivals(point: DecisionPoint, choice: str) -> dict[int, int]:
    slots = dict(enumerate(parse_choice(choice)))
    switching = {slot for slot, part in slots.items() if part.verb == "switch"}
    moves = any(part.verb == "move" for part in slots.values())
    if not switching.issuperset(point.answers) or (moves and point.kind == SWITCH):
        raise FormatError("the choice does not fit the log")
    return {index: slots[slot].number - 1 for slot, index in point.answers.items() if slots[slot].number}


class _Finder:
    """Follows just enough of the battle to tell chosen switches from forced ones."""

    def __init__(self, header: Header) -> None:
        self.generation = header.generation
        self.points: dict[str, list[DecisionPoint]] = {side: [] for side in SIDES}
        self.field: dict[str, list[_Occupant | None]] = {side: [None] * header.slots for side in SIDES}
        self.places = {
            ident: (self.field[s], slot) for ident, (s, slot) in PLACES.items() if slot < header.slots
        }
        self.turn_points: dict[str, DecisionPoint] = {}
        # Forced switches that were asked for together, and the position at which they were.
        self.round: dict[str, DecisionPoint] = {}
        self.pause: int | None = None
        self.turn_over = False
        self.mover = dict.fromkeys(SIDES, 0)

    def occupant(self, ident: str) -> _Occupant | None:
        place = self.places.get(ident[:3])
        return place[0][place[1]] if place else None

    def add(self, side: str, kind: str, position: int) -> DecisionPoint:
        point = DecisionPoint(kind, position, [mon.entry if mon else -1 for mon in self.field[side]])
        self.points[side].append(point)
        return point

    def end_round(self) -> None:
        self.round = {}
        self.pause = None

    def on_pause(self, index: int, event: Event) -> None:
        """The simulator writes a lone bar when it resumes after a request."""
        self.round = {}
        self.pause = index

    def on_teampreview(self, index: int, event: Event) -> None:
        for side in SIDES:
            if not self.points[side]:
                self.add(side, TEAM_PREVIEW, index + 1)

    def on_showteam(self, index: int, event: Event) -> None:
        if not any(self.field["p1"]):
            for points in self.points.values():
                if points and points[0].kind == TEAM_PREVIEW:
                    points[0].position = index + 1

    def on_turn(self, index: int, event: Event) -> None:
        self.end_round()
        self.turn_over = False
        for side in SIDES:
            self.turn_points[side] = self.add(side, MOVE, index + 1)
            for mon in self.field[side]:
                if mon:
                    mon.free, mon.ejected = not mon.fainted, False

    def on_upkeep(self, index: int, event: Event) -> None:
        self.end_round()
        self.turn_over = True

    def on_action(self, index: int, event: Event) -> None:
        self.end_round()
        if mon := self.occupant(event[1]):
            if mon.free and event[0] == "move":
                point, move = self.turn_points[event[1][:2]], move_id(event[2])
                held = move == "struggle" or "lockedmove" in "".join(event[4:])
                slot = point.entries.index(mon.entry)
                point.locks[slot] = move if held else ""
                if tag(event, "[from]") is None:
                    point.deeds[slot] = move
            mon.free = False
            self.mover[event[1][:2]] = PLACES[event[1][:3]][1]

    def on_faint(self, index: int, event: Event) -> None:
        self.end_round()
        if mon := self.occupant(event[1]):
            mon.fainted, mon.free = True, mon.free and mon.returning

    def on_effect(self, index: int, event: Event) -> None:
        effect = effect_id(event[2]) if len(event) > 2 else ""
        if (effect in _EJECTORS or effect == "pursuit") and (mon := self.occupant(event[1])):
            if effect == "pursuit":  # Until generation 4 the switch goes ahead even after a knock-out.
                mon.returning = mon.free and self.generation <= 4
            elif tag(event, "[from]") is None:
                self.end_round()
                mon.free, mon.ejected = False, True

    def on_heal(self, index: int, event: Event) -> None:
        if "Revival Blessing" in event[-1] and event[-1].startswith("[from]") and event[1][:2] in SIDES:
            side = event[1][:2]
            self.ask(side, self.mover[side], index).reviving = self.mover[side]
            self.end_round()
            for mon in self.field[side]:
                if mon and mon.fainted and mon.name == nickname(event[1]):
                    mon.fainted, mon.returning = False, True

    def on_replace(self, index: int, event: Event) -> None:
        if mon := self.occupant(event[1]):
            mon.name = nickname(event[1])

    def on_swap(self, index: int, event: Event) -> None:
        if self.occupant(event[1]) and event[2] != str(PLACES[event[1][:3]][1]):
            self.field[event[1][:2]].reverse()

    def on_switch(self, index: int, event: Event) -> None:
        if event[1][:3] not in self.places:
            raise FormatError(f"'|{event[0]}|{event[1]}' names a slot that this game type lacks.")
        side, slot = PLACES[event[1][:3]]
        leaving = self.field[side][slot]
        if leaving and event[0] == "switch":
            if leaving.free and not self.turn_over:
                self.turn_points[side].answers[slot] = index
                self.turn_points[side].locks[slot] = ""
                self.pause = None
            elif not leaving.returning:
                self.turn_over |= leaving.fainted and self.generation > 3
                self.ask(side, slot, index).answers[slot] = index
        self.field[side][slot] = _Occupant(nickname(event[1]), index)

    def ask(self, side: str, slot: int, index: int) -> DecisionPoint:
        """The forced switch that the event at `index` answers for this slot."""
        if side in self.round and slot in self.round[side].answers:
            self.end_round()
        if self.pause is None:
            self.pause = index
        if side not in self.round:
            self.round[side] = point = self.add(side, SWITCH, self.pause)
            leaving = self.field[side][slot]
            replacing = self.turn_over or bool(leaving and leaving.fainted)
            point.forced = [bool(m and (replacing if m.fainted else m.ejected)) for m in self.field[side]]
        self.round[side].forced[slot] = True
        return self.round[side]


_HANDLERS = {
    "": _Finder.on_pause,
    "teampreview": _Finder.on_teampreview,
    "showteam": _Finder.on_showteam,
    "turn": _Finder.on_turn,
    "upkeep": _Finder.on_upkeep,
    "move": _Finder.on_action,
    "cant": _Finder.on_action,
    "faint": _Finder.on_faint,
    "-enditem": _Finder.on_effect,
    "-activate": _Finder.on_effect,
    "-heal": _Finder.on_heal,
    "replace": _Finder.on_replace,
    "swap": _Finder.on_swap,
    "switch": _Finder.on_switch,
    "drag": _Finder.on_switch,
}
