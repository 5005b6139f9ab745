"""A player's own team, pieced together from all of a replay. They knew it from the first turn.

No order here may tell when something was revealed. Moves get their slots by lot, and Pokemon that no team
preview lists are sorted by species.
"""

from collections.abc import Collection, Sequence

from rlkit_converters.showdown.dex import Dex
from rlkit_converters.showdown.parsing.choice_strings import MOVE, ONLY_OPTIONS, parse_choice
from rlkit_converters.showdown.parsing.protocol import (
    OPPONENT,
    SIDES,
    Details,
    Event,
    nickname,
    parse_details,
)
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.parsing.timeline import DecisionPoint
from rlkit_converters.showdown.state import party
from rlkit_converters.showdown.state.battle import BattleState, MoveSlot, Pokemon
from rlkit_converters.showdown.state.moves import base_move, reveal
from rlkit_converters.showdown.state.party import Recalled
from rlkit_converters.showdown.state.tracker import Tracker
from rlkit_data.errors import FormatError

_COMINGS_AND_GOINGS = frozenset({"poke", "teamsize", "switch", "drag", "replace", "faint", "swap"})
# Any other event can tell something only through a tag.
_REVEALING = _COMINGS_AND_GOINGS | {
    *("move", "cant", "detailschange", "-transform", "-start", "-activate"),
    *("-item", "-enditem", "-ability", "-mega", "-burst", "-terastallize"),
}
_TRADING, _TRADES = ("-item", "-enditem"), ("Trick", "Switcheroo")


def recall_team(
    record: BattleRecord, side: str, events: Sequence[Event], doubtful: Collection[int]
) -> Recalled:
    """What `events` and any logged choices reveal of a side, but for its `doubtful` entries."""
    tracker = Tracker(record.header, side, {}, SIDES)
    tracker.expects_illusion = False  # It has been seen through.
    state, own, foe = tracker.state, tracker.state.own, OPPONENT[side]
    logged = {p.position - 1: p for p in record.timeline.points[side] if p.logged and p.kind == MOVE}
    entered: dict[Pokemon, Details] = {}
    leads: dict[str, Pokemon] = {}
    copies: list[list[MoveSlot]] = []
    suspects: set[str] = set()  # The places, as "p1a", of those that may be in disguise.
    for index, event in enumerate(events):
        kind = event[0]
        if index in logged:
            _reveal_chosen(state, logged[index], doubtful)
        if kind not in _REVEALING and (len(event) < 3 or event[-1][:1] != "["):
            continue
        place = event[1][:3]
        if kind == "move" and len(event) == 4 and event[2] not in _TRADES:  # Most are, and say only this.
            mon = state.pokemon(place) if place[:2] == side and place not in suspects else None
            if mon and (move := base_move(state, mon, event[2])):
                reveal(mon, move)
            continue
        if place[:2] == foe:
            # Who the foe is does not matter, so its leads stand in for all.
            leads_off = kind == "switch" and state.pokemon(place) is None
            if (
                leads_off
                or kind in _TRADING
                or f"[of] {side}" in "".join(event[2:])
                or (kind == "move" and event[2] in _TRADES)
            ):
                tracker.apply(event)
            continue
        if place not in suspects or kind in _COMINGS_AND_GOINGS:
            tracker.apply(event)
        if kind in ("switch", "drag") and (mon := state.pokemon(event[1])):
            entered.setdefault(mon, parse_details(event[2]))
            leads.setdefault(place, mon)
            mon.name = nickname(event[1])
            (suspects.add if index in doubtful else suspects.discard)(place)
        elif kind == "-transform" and (mon := state.pokemon(event[1])):
            copies.append([] if place in suspects else mon.moves)

    roster = own.roster if tracker.previewed else sorted(own.roster, key=lambda mon: _name(mon, entered))
    first = list(dict.fromkeys(mon for _, mon in sorted(leads.items()) if mon in roster))
    picks = record.header.picks or len(roster)
    bench = [mon for mon in roster if mon not in first and (mon in entered or picks >= len(roster))]
    order = [roster.index(mon) for mon in (*first, *bench)]
    told = record.timeline.orders.get(side, ()) if tracker.previewed else ()
    if set(order) <= set(told) <= set(range(len(roster))):
        order = list(told)
    return Recalled(
        roster=[_as_it_began(state.dex, mon, entered.get(mon)) for mon in roster],
        order=order,
        copies=[[slot.move for slot in moves] for moves in copies],
    )


def _name(mon: Pokemon, entered: dict[Pokemon, Details]) -> tuple[str, str]:
    return (entered[mon].species if mon in entered else mon.species.id), mon.name


def _reveal_chosen(state: BattleState, point: DecisionPoint, doubtful: Collection[int]) -> None:
    """A logged choice names a move even if it was never carried out."""
    try:
        parts = parse_choice(point.logged or "")
    except FormatError:
        return
    for part, mon, entry in zip(parts, state.own.party, point.entries, strict=False):
        if mon and part.verb == "move" and part.name not in ("", *ONLY_OPTIONS) and entry not in doubtful:
            reveal(mon, state.dex.move(part.name))


def _as_it_began(dex: Dex, ended: Pokemon, details: Details | None) -> Pokemon:
    ended.leave_field()
    mon = party.from_details(
        dex, details or Details(ended.species.id, ended.level, ended.gender, ""), ended.name
    )
    party.learn_moves(mon, [slot.move for slot in ended.moves])
    mon.item, mon.tera_type = ended.first_item, ended.tera_type
    # A line does not always say whose ability it names, so one that the species cannot have is left out.
    if ended.first_ability in mon.species.abilities or not mon.species.number:
        mon.ability = mon.lasting_ability = ended.first_ability
    return mon
