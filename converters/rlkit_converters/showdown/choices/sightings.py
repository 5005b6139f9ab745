"""Works out a choice from what happened after it, for logs that do not record choices. It never guesses."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from rlkit_converters.showdown.choices.codec import number_choice
from rlkit_converters.showdown.choices.legality import legal_targets, move_target_type, slot_choices
from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.dex import UNKNOWN
from rlkit_converters.showdown.parsing.choice_strings import (
    PASS,
    SWITCH,
    TEAM_PREVIEW,
    SlotChoice,
    format_choice,
    format_team_choice,
    parse_choice,
)
from rlkit_converters.showdown.parsing.protocol import (
    GIMMICK_EVENTS,
    PLACES,
    Event,
    effect_id,
    nickname,
    parse_details,
    tag,
)
from rlkit_converters.showdown.parsing.timeline import DecisionPoint
from rlkit_converters.showdown.state import party
from rlkit_converters.showdown.state.battle import BattleState, Pokemon
from rlkit_converters.showdown.state.moves import BLOCKERS, base_move, is_chosen
from rlkit_data.errors import FormatError

_REDIRECTORS = frozenset({"followme", "ragepowder", "spotlight", "lightningrod", "stormdrain"})
_WATCHED = frozenset(
    {
        "turn",
        "upkeep",
        "faint",
        "switch",
        "drag",
        "swap",
        "-singleturn",
        "-start",
        "cant",
        "move",
        *GIMMICK_EVENTS,
    }
)


@dataclass
class _Sighting:
    name: str
    gimmick: str
    target: int | None  # None where the chosen target cannot be told.


class Witness:
    """Reads one side's choices off the events of a replay. Its `doubtful` entries may be in disguise."""

    def __init__(self, events: Sequence[Event], state: BattleState, doubtful: Collection[int]) -> None:
        self.events, self.state, self.doubtful = events, state, doubtful

    def choice(self, point: DecisionPoint, request: Request) -> str | None:
        """The choice made at this point, where the state stands now; None if the log hides any of it."""
        if point.kind == TEAM_PREVIEW:
            return self._team(point)
        if self.state.own.slots == 1:
            only = self._slot(point, request, 0, [])
            return None if only in (None, PASS) else str(only)
        parts: list[SlotChoice] = []
        for slot in range(self.state.header.slots):
            part = self._slot(point, request, slot, [p.number - 1 for p in parts if p.verb == "switch"])
            if part is None:
                return None
            parts.append(part)
        return None if all(part == PASS for part in parts) else format_choice(parts)

    def _slot(self, point: DecisionPoint, request: Request, slot: int, taken: list[int]) -> SlotChoice | None:
        side = self.state.own
        if slot in point.answers:
            if point.answers[slot] in self.doubtful:
                return None
            event = self.events[point.answers[slot]]
            mon = party.identify(self.state.dex, side, slot, nickname(event[1]), parse_details(event[2]))
            index = party.party_index(side, mon, taken)
            return None if index is None or index < side.slots else SlotChoice("switch", index + 1)
        if slot == point.reviving:
            healed = next(self.events[i] for i in count(point.position) if self.events[i][0] == "-heal")
            revived = side.named(nickname(healed[1]))
            return SlotChoice("switch", side.party.index(revived) + 1) if revived in side.party else None
        if point.kind == SWITCH:
            return PASS if PASS in slot_choices(request, slot, side.slots) else None
        moves = request["active"][slot]["moves"] if slot < len(request["active"]) else []
        if len(moves) < 2:
            options = slot_choices(request, slot, side.slots)
            if len(options) == 1 and (options[0] == PASS or "pp" not in moves[0]):
                return options[0]
        if point.entries[slot] in self.doubtful:
            return None
        if point.logged and (logged := self._logged_move(point.logged, request, slot)):
            return logged
        mover, sighting = side.party[slot], self._watch(point.position, slot)
        return self._move(sighting, mover, request["active"][slot], slot) if sighting and mover else None

    def _logged_move(self, choice: str, request: Request, slot: int) -> SlotChoice | None:
        """Only a name is of use. A number counts in the true order, which a replay does not show."""
        try:
            parts = parse_choice(choice)
        except FormatError:
            return None
        if slot >= len(parts) or parts[slot].verb != "move" or not parts[slot].name:
            return None
        numbered = number_choice(parts, request, self.state.header.slots)[slot]
        return numbered if numbered.number else None

    def _move(
        self, sighting: _Sighting, mon: Pokemon, active: dict[str, Any], slot: int
    ) -> SlotChoice | None:
        move = base_move(self.state, mon, sighting.name)
        ids = [offered["id"] for offered in active["moves"]]
        if move is None or (move.id not in ids and UNKNOWN not in ids):
            return None
        index = ids.index(move.id if move.id in ids else UNKNOWN)
        shown = self.state.dex.move(effect_id(sighting.name))
        target_type = move_target_type(active, index, sighting.gimmick)
        if target_type == UNKNOWN:
            target_type = shown.target if shown.number else move.target
            target_type = "self" if move.id == "curse" and "ghost" not in mon.types else target_type
        targets = legal_targets(target_type, slot, self.state.header.slots)
        target = targets[0] if len(targets) == 1 else sighting.target
        if target not in targets or (
            len(targets) > 1 and (target_type == UNKNOWN or "retargets" in move.traits)
        ):
            return None
        return SlotChoice("move", index + 1, target, sighting.gimmick)

    def _watch(self, position: int, slot: int) -> _Sighting | None:
        """Follow one Pokemon through the turn until it shows its move, or no longer can."""
        state, gimmick, instructed = self.state, "", False
        aimed = state.own.slots > 1  # Else there is no target to tell.
        empty = (
            {place for place in PLACES if not ((mon := state.pokemon(place)) and mon.hp)} if aimed else set()
        )
        magnets: set[str] = set()  # Slots that draw moves to themselves.
        swapped = False
        for index in range(position, len(self.events)):
            event = self.events[index]
            if (kind := event[0]) not in _WATCHED:
                continue
            place = event[1][:3] if len(event) > 1 else ""
            effect = effect_id(event[2]) if len(event) > 2 else ""
            own = PLACES.get(place) == (state.viewer, slot)
            if kind in ("turn", "upkeep") or (own and kind in ("faint", "switch", "drag")):
                return None
            if kind == "swap":
                swapped = True
                slot = 1 - slot if place[:2] == state.viewer else slot
            elif kind in ("faint", "switch", "drag"):
                empty = empty | {place} if kind == "faint" else empty - {place}
            elif kind == "-singleturn" and effect in _REDIRECTORS:
                magnets.add(place)
            elif not own:
                continue
            elif kind in GIMMICK_EVENTS or (kind == "-start" and effect == "dynamax"):
                gimmick = GIMMICK_EVENTS.get(kind, "dynamax")
            elif kind == "-start" and effect == "encore":
                return None
            elif kind == "-singleturn" and effect == "instruct":
                instructed = True
            elif kind == "cant" and effect not in BLOCKERS:
                # A Z-Move is announced only once it goes off, so a blocked move may have been one.
                named = (
                    len(event) > 3 and event[3][:1] not in ("", "[") and "zmove" not in state.header.gimmicks
                )
                overridden = effect == "encore"
                return _Sighting(event[3], gimmick, None) if named and not overridden else None
            elif kind == "move" and is_chosen(event):
                if not instructed:
                    target = self._target(index, empty, magnets) if aimed and not swapped else None
                    return _Sighting(event[2], gimmick, target)
                instructed = False
        return None

    def _target(self, index: int, empty: set[str], magnets: set[str]) -> int | None:
        event = self.events[index]
        place = event[3][:3] if len(event) > 3 else ""
        for later in self.events[index + 1 : index + 5]:
            if later[0] == "move":
                break
            if later[0] == "-activate" and len(later) > 2 and effect_id(later[2]) in _REDIRECTORS:
                return None
        if place not in PLACES or place in magnets or tag(event, "[spread]") is not None:
            return None
        side, slot = PLACES[place]
        if side == self.state.viewer:
            return -1 - slot
        # A move aimed at an empty foe slot goes to the other one.
        return None if any(other[:2] == side for other in empty) else 1 + slot

    def _team(self, point: DecisionPoint) -> str | None:
        dex, side, header = self.state.dex, self.state.own, self.state.header
        families = [mon.species.family for mon in side.roster]
        seen: list[int] = []
        for index, event in enumerate(self.events):
            if event[0] in ("switch", "drag", "replace") and event[1][:2] == side.id:
                family = dex.species(parse_details(event[2]).species).family
                lead = len(seen) < side.slots
                if (lead and index in self.doubtful) or family not in families:
                    return None
                if families.count(family) > 1 and (lead or header.picks):
                    return None
                if families.index(family) + 1 not in seen:
                    seen.append(families.index(family) + 1)
        picks = min(header.picks or len(families), len(families))
        if len(seen) >= side.slots and picks == len(families):
            seen += [position for position in range(1, picks + 1) if position not in seen]
        order = [*seen[: side.slots], *sorted(seen[side.slots :])]
        return format_team_choice(order) if seen and len(seen) == picks else None
