"""Applies events to a battle's state: the flow of turns and who is on the field."""

from collections.abc import Callable, Collection, Mapping, Sequence

from rlkit_converters.showdown.parsing.header import Header
from rlkit_converters.showdown.parsing.protocol import (
    HEALTH_AT,
    PLACES,
    Event,
    nickname,
    parse_details,
    parse_health,
    public_event,
)
from rlkit_converters.showdown.parsing.teams import PokemonSet, Team, parse_team
from rlkit_converters.showdown.state import party
from rlkit_converters.showdown.state.battle import PARTY_SIZE, BattleState, MoveSlot, Pokemon, Side, Stay
from rlkit_converters.showdown.state.effects import FIELD_HANDLERS, POKEMON_HANDLERS, read_source
from rlkit_converters.showdown.state.moves import MOVE_HANDLERS
from rlkit_data.errors import FormatError

_BATON_PASSED = frozenset(
    {"substitute", "confusion", "leechseed", "focusenergy", "curse", "ingrain", "aquaring", "embargo"}
    | {"healblock", "magnetrise", "perish", "gastroacid", "taunt", "throatchop", "noretreat"}
)
COPIED_PP = 5
_LAST_TURN = 1_000_000


class Tracker:
    """Keeps `state` up to date for one viewer.

    Args:
        teams: the sets that the log gives, by side.
        open_sides: the sides whose sets and exact HP the viewer may see. The other side's sets never
            enter the state, except for what the simulator itself would tell the player; see `hidden_set`.
        recalled: the viewer's team, if the log does not give it and hindsight does.
    """

    def __init__(
        self,
        header: Header,
        viewer: str,
        teams: Mapping[str, Team],
        open_sides: Collection[str],
        recalled: party.Recalled | None = None,
    ) -> None:
        self.state = BattleState(header, viewer)
        self.orders: dict[str, Sequence[int]] = {}  # By side, the outcome of team preview, if known.
        self.hidden_abilities = {known.ability for known in teams.get(self.state.foe.id, ())}
        self._teams = teams
        self._open_sides = open_sides
        self.expects_illusion = True  # Without, entries are cheaper, and a `replace` cannot undo one.
        self._recalled = recalled
        self.previewed = False
        self._before_entry: dict[Pokemon, party.Memory] = {}
        for side in open_sides:
            roster = [party.from_set(self.state.dex, known) for known in teams.get(side, ())]
            self.state.sides[side].roster = roster
        if recalled:
            self.state.own.roster = recalled.roster

    def apply(self, event: Event, arrival: int | None = None) -> Event:
        """Apply an event and return it as the viewer saw it.

        `arrival` is the true party index of the Pokemon that a switch event brings in, if known.
        """
        kind = event[0]
        if kind not in HANDLED:
            return event
        try:
            if kind in HEALTH_AT and event[1][:2] not in self._open_sides:
                event, arrival = public_event(event), None
            if handler := _POKEMON_HANDLERS.get(kind):
                if mon := self.state.pokemon(event[1]):
                    handler(self.state, mon, event)
                    if event[-1][:1] == "[":
                        read_source(self.state, mon, event)
            elif kind in ("switch", "drag"):
                self._switch(event, arrival)
            elif flow := _FLOW_HANDLERS.get(kind):
                flow(self, event)
            elif change := FIELD_HANDLERS.get(kind):
                change(self.state, event)
                read_source(self.state, None, event)
        except (IndexError, KeyError, ValueError) as error:
            if isinstance(error, FormatError):
                raise
            line = "|" + "|".join(event)
            raise FormatError(f"the line '{line[:80]}' is malformed. Save the log again.") from error
        return event

    def hidden_set(self, mon: Pokemon) -> PokemonSet | None:
        """The true set behind a Pokemon on the field, where the log tells it beyond doubt.

        The simulator's requests give parts of it away: the moves that Transform copies, and a trapping
        ability or Imprison, which the last slot is only warned of.
        """
        if mon.set:
            return mon.set
        side = self.state.own if mon in self.state.own.party else self.state.foe
        family = mon.lasting_species.family
        matches = [
            s for s in self._teams.get(side.id, ()) if self.state.dex.species(s.species).family == family
        ]
        matches = [known for known in matches if known.name == mon.name] or matches
        return matches[0] if len(matches) == 1 else None

    def may_be_disguised(self, side: Side) -> bool:
        return any(known.ability == "illusion" for known in self._teams.get(side.id, ()))

    def _has_sets(self, side: str) -> bool:
        return side in self._open_sides and side in self._teams

    def _is_recalled(self, side: str) -> bool:
        return self._recalled is not None and side == self.state.viewer

    def _poke(self, event: Event) -> None:
        self.previewed = True
        if not (self._has_sets(event[1]) or self._is_recalled(event[1]) or self.state.started):
            party.enlist(
                self.state.sides[event[1]], party.from_details(self.state.dex, parse_details(event[2]))
            )

    def _teamsize(self, event: Event) -> None:
        if not self.state.started:
            self.state.sides[event[1]].size = int(event[2])

    def _showteam(self, event: Event) -> None:
        if not self._has_sets(event[1]):
            party.show_sheet(self.state.dex, self.state.sides[event[1]], parse_team("|".join(event[2:])))

    def _start(self) -> None:
        self.state.started = True
        for id, side in self.state.sides.items():
            if self._recalled and self._is_recalled(id):
                size = len(side.roster) if self.previewed else side.size or PARTY_SIZE
                party.line_up_recalled(side, min(size, self.state.header.picks or size), self._recalled.order)
                continue
            order = self.orders.get(id) if id in self._open_sides and side.roster else None
            if self._has_sets(id) and not self.previewed:
                order = order or ()
            party.line_up(side, self.state.header.picks, order)

    def _turn(self, event: Event) -> None:
        state = self.state
        state.turn, state.mover = min(abs(int(event[1])), _LAST_TURN), None
        for mon in state.own.active + state.foe.active:
            stay = mon.stay
            stay.turns += 1
            stay.locked, stay.locking = stay.locking, ""
            if mon.status:
                mon.status_turns += 1
            if stay.first_move and not mon.move_slot(stay.first_move):
                stay.first_move = ""

    def _switch(self, event: Event, arrival: int | None) -> None:
        state = self.state
        if not state.started:
            self._start()
        id, slot = PLACES[event[1][:3]]
        side, name, details = state.sides[id], nickname(event[1]), parse_details(event[2])
        hp, max_hp, status = parse_health(event[3])
        leaving = side.party[slot]
        if leaving and not leaving.revealed:  # The slot's lead has not been sent out yet.
            leaving, arrival = None, slot
        mon = (
            side.party[arrival]
            if side.ordered and arrival is not None and arrival < len(side.party)
            else None
        )
        if leaving and leaving.stay.revived:
            mon = leaving
        elif mon is None:
            mon = party.identify(state.dex, side, slot, name, details)
            mon = _see_through(side, mon, max_hp) if self._has_sets(id) else mon
        passed = leaving.stay if leaving and leaving is state.mover and event[0] == "switch" else None
        if leaving:
            if leaving.hp and state.working_ability(leaving, leaving.ability) == "regenerator":
                healed = 0 if leaving.stay.regenerated else leaving.max_hp // 3
                leaving.hp = min(leaving.hp + healed, leaving.max_hp)
            self._leave(leaving)
        if not side.ordered:
            mon.name = mon.name or name
            if self.expects_illusion:
                self._before_entry[mon] = party.remember(mon)
        party.bring_in(side, slot, mon)
        disguised = (
            mon.ability == "illusion" and state.dex.species(details.species).family != mon.species.family
        )
        if not (disguised and self._has_sets(id)):
            party.learn_details(state.dex, mon, name, details)
        if details.tera_type:
            mon.terastallized, mon.tera_type = True, details.tera_type
        mon.hp, mon.max_hp, mon.status, mon.revealed = hp, max_hp or mon.max_hp, status, True
        if passed and passed.last_move in ("batonpass", "shedtail"):
            _inherit(mon.stay, passed)

    def _leave(self, mon: Pokemon) -> None:
        mon.leave_field()
        for side in self.state.sides.values():
            for other in side.party[: side.slots]:
                if other and (effects := other.stay.volatiles) and mon in effects.values():
                    other.stay.volatiles = {id: value for id, value in effects.items() if value is not mon}

    def _faint(self, event: Event) -> None:
        if mon := self.state.pokemon(event[1]):
            mon.hp, mon.status, mon.terastallized = 0, "", False
            self._leave(mon)

    def _swap(self, event: Event) -> None:
        id, slot = PLACES[event[1][:3]]
        members = self.state.sides[id].party
        if self.state.header.slots == 2 and event[2] != str(slot):
            members[0], members[1] = members[1], members[0]

    def _replace(self, event: Event) -> None:
        id, slot = PLACES[event[1][:3]]
        side, details = self.state.sides[id], parse_details(event[2])
        apparent, shown = side.party[slot], self.state.dex.species(details.species)
        if apparent and apparent.species.family != shown.family:
            real = party.identify(self.state.dex, side, slot, nickname(event[1]), details)
            party.unmask(side, slot, real, self._before_entry.get(apparent) or party.remember(apparent))
            party.learn_details(self.state.dex, real, nickname(event[1]), details)

    def _transform(self, event: Event) -> None:
        mon, model = self.state.pokemon(event[1]), self.state.pokemon(event[2])
        recalled = self._recalled if mon and self._is_recalled(event[1][:2]) else None
        copied = recalled.copies.pop(0) if recalled and recalled.copies else None
        if not (mon and model):
            return
        read_source(self.state, mon, event)
        told = self.hidden_set(model) if self._has_sets(event[1][:2]) and not model.moves_complete else None
        moves = party.starting_moves(self.state.dex, told) if told else model.moves
        if mon.stay.own_moves is None:
            mon.stay.own_moves = mon.moves
        complete, ability = bool(told) or model.moves_complete, model.ability
        if self._is_recalled(event[2][:2]) and event[1][:2] != event[2][:2] and not model.set:
            # Hindsight stays on the viewer's side, so a foe's copy has what the battle has shown.
            moves, complete, ability = [slot for slot in moves if slot.pp < slot.max_pp], False, None
        elif copied and not complete:
            places = mon.move_places  # They are those of its own moves, to which it will go back.
            party.learn_moves(mon, {*copied, *(slot.move for slot in moves)})
            moves, complete, mon.move_places = mon.moves, mon.moves_complete, places
        limit = COPIED_PP if self.state.header.generation >= 5 else 64
        mon.moves = [MoveSlot(s.move, min(COPIED_PP, s.max_pp), min(limit, s.max_pp)) for s in moves]
        mon.moves_complete = complete
        mon.species, mon.stay.types, mon.stay.boosts = (
            model.species,
            model.stay.types,
            dict(model.stay.boosts),
        )
        mon.ability = told.ability if told and ability is None else ability
        mon.stay.volatiles["transform"] = None


def _see_through(side: Side, apparent: Pokemon, max_hp: int) -> Pokemon:
    """A player tells their own Illusion from its model by the exact HP."""
    if max_hp != apparent.max_hp:
        for mon in side.roster:
            if mon.ability == "illusion" and mon.hp and mon.max_hp == max_hp and mon not in side.active:
                return mon
    return apparent


def _inherit(stay: Stay, passed: Stay) -> None:
    kept = _BATON_PASSED if passed.last_move == "batonpass" else {"substitute"}
    stay.volatiles = {id: value for id, value in passed.volatiles.items() if id in kept}
    stay.boosts = passed.boosts if passed.last_move == "batonpass" else {}


_POKEMON_HANDLERS = POKEMON_HANDLERS | MOVE_HANDLERS
_FLOW_HANDLERS: dict[str, Callable[[Tracker, Event], None]] = {
    "poke": Tracker._poke,
    "teamsize": Tracker._teamsize,
    "showteam": Tracker._showteam,
    "turn": Tracker._turn,
    "faint": Tracker._faint,
    "swap": Tracker._swap,
    "replace": Tracker._replace,
    "-transform": Tracker._transform,
}
HANDLED = frozenset({"switch", "drag", *_POKEMON_HANDLERS, *_FLOW_HANDLERS, *FIELD_HANDLERS})
