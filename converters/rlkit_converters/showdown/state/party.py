"""Who is in a party and where: team preview, switches, and seeing through Illusion."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import permutations
from operator import attrgetter
from typing import Any, NamedTuple

from rlkit_converters.showdown.dex import Dex, Move
from rlkit_converters.showdown.parsing.protocol import Details
from rlkit_converters.showdown.parsing.teams import MAX_TEAM_SIZE, PokemonSet, Team, compute_hp
from rlkit_converters.showdown.state.battle import (
    IN_ORDER,
    MOVE_SLOTS,
    PARTY_SIZE,
    MoveSlot,
    Pokemon,
    Side,
    Stay,
)
from rlkit_converters.showdown.state.moves import may_hold

_PLACINGS = list(permutations(IN_ORDER))
_CROWNED_MOVES = {("zacian", "rustedsword"): "behemothblade", ("zamazenta", "rustedshield"): "behemothbash"}
# What a disguise can leave on its model, besides moves.
_TRACES = (
    "hp",
    "max_hp",
    "status",
    "item",
    "ability",
    "lasting_ability",
    "tera_type",
    "terastallized",
    "revealed",
)
_read_traces = attrgetter(*_TRACES)

Memory = tuple[tuple[Any, ...], list[int]]  # A Pokemon's traces, and the PP of its moves.


class Recalled(NamedTuple):
    """A side's team as hindsight gives it, for one pass through the battle.

    Attributes:
        roster: each Pokemon as the battle began, with None for what never showed.
        order: the indices of those known to have been picked, leads first.
        copies: for each time that one of them transformed, the moves that it is seen to have got.
    """

    roster: list[Pokemon]
    order: list[int]
    copies: list[list[Move]]


def from_details(dex: Dex, details: Details, name: str = "") -> Pokemon:
    species = dex.species(details.species)
    return Pokemon(name, species, species, details.level, details.gender)


def from_set(dex: Dex, known: PokemonSet) -> Pokemon:
    species = dex.species(known.species)
    mon = Pokemon(known.name, species, species, known.level, known.gender)
    learn_set(dex, mon, known)
    mon.hp = mon.max_hp = max(compute_hp(mon.species, mon.level, known), 1)
    return mon


def learn_details(dex: Dex, mon: Pokemon, name: str, details: Details) -> None:
    if details.level != mon.level:
        mon.stats_by_forme = {}
    mon.name, mon.level, mon.gender = name, details.level, details.gender
    mon.species = mon.lasting_species = dex.species(details.species)


def learn_set(dex: Dex, mon: Pokemon, known: PokemonSet) -> None:
    mon.set, mon.item, mon.tera_type = known, known.item, known.tera_type or None
    species = dex.species(known.species)
    crowned = (species.family, known.item) in _CROWNED_MOVES
    mon.species = mon.lasting_species = dex.species(f"{species.family}crowned") if crowned else species
    mon.ability = mon.lasting_ability = known.ability
    mon.stats_by_forme = {}
    mon.moves, mon.moves_complete = starting_moves(dex, known), True
    mon.move_places = IN_ORDER


def learn_moves(mon: Pokemon, moves: Iterable[Move]) -> None:
    """Some or all of its moves, whose true slots are not known.

    Hindsight knows only those that will be used. If they came first, a slot's number would say so, and so
    their slots are drawn by lot. The lot follows from which they are, and not from when they show.
    """
    mon.moves = [MoveSlot(move, move.max_pp, move.max_pp) for move in sorted(moves, key=attrgetter("id"))]
    mon.moves_complete = len(mon.moves) >= MOVE_SLOTS
    lot = zlib.crc32(" ".join([mon.lasting_species.id, *(slot.move.id for slot in mon.moves)]).encode())
    # A move that holds its user goes on as "move 1", so then that slot must not be empty.
    holds = any(may_hold(slot.move) for slot in mon.moves)
    draws = [places for places in _PLACINGS if 0 in places[: len(mon.moves)]] if holds else _PLACINGS
    mon.move_places = draws[lot % len(draws)]


def starting_moves(dex: Dex, known: PokemonSet) -> list[MoveSlot]:
    crowned = _CROWNED_MOVES.get((dex.species(known.species).family, known.item))
    moves = [dex.move(crowned if crowned and id == "ironhead" else id) for id in known.moves]
    return [MoveSlot(move, move.max_pp, move.max_pp) for move in moves]


def enlist(side: Side, mon: Pokemon) -> None:
    if mon not in side.roster and len(side.roster) < MAX_TEAM_SIZE:
        side.roster.append(mon)


def show_sheet(dex: Dex, side: Side, sheet: Team) -> None:
    """Open team sheets make the sets public, but for their stats."""
    for known in sheet:
        family = dex.species(known.species).family
        mon = next((mon for mon in side.roster if mon.species.family == family and not mon.set), None)
        if mon and not mon.revealed:
            learn_set(dex, mon, known)


def line_up(side: Side, picks: int | None, order: Sequence[int] | None) -> None:
    """Form the party as the battle starts. `order` lists the roster's indices, if the viewer knows them."""
    size = min(picks or MAX_TEAM_SIZE, len(side.roster) or side.size or PARTY_SIZE, MAX_TEAM_SIZE)
    if order is not None and all(index < len(side.roster) for index in order):
        indices = [*order, *(index for index in range(len(side.roster)) if index not in order)]
        side.party, side.ordered = [side.roster[index] for index in indices[:size]], True
    else:
        side.party = list(side.roster) if size == len(side.roster) else [None] * size
    side.party += [None] * (side.slots - size)
    side.size = side.size and size


def line_up_recalled(side: Side, size: int, order: Sequence[int]) -> None:
    """Form a party of `size` from those that hindsight knows to be in it, and leave room for the others."""
    side.party = [side.roster[index] for index in order]
    side.party += [None] * (max(min(size, MAX_TEAM_SIZE), side.slots) - len(order))
    side.size = side.size and min(size, MAX_TEAM_SIZE)


def identify(dex: Dex, side: Side, slot: int, name: str, details: Details) -> Pokemon:
    """The Pokemon that enters a slot with this name and these details; a new one if there is none."""
    family = dex.species(details.species).family
    kin = [mon for mon in side.roster if mon.lasting_species.family == family]
    if len(kin) == 1 and kin[0] not in side.party[: side.slots]:
        return kin[0]
    if not kin and side.named(name) is None:
        return from_details(dex, details, name)
    on_field = side.active
    candidates = [mon for mon in kin if mon not in on_field]
    if side.ordered:
        candidates = [mon for mon in candidates if mon in side.party]
    namesakes = [mon for mon in candidates if mon.name == name]
    unseen = [mon for mon in candidates if not mon.revealed]
    unseen.sort(key=lambda mon: mon.species.id != details.species)
    if likeliest := [*(mon for mon in namesakes if mon.hp), *unseen, *namesakes]:
        return likeliest[0]
    # It replaces its own disguise, or it is a new forme of a species that the dex lacks.
    mon = side.named(name)
    if mon and (mon is side.party[slot] or mon not in on_field):
        unlisted = not (mon.species.number and dex.species(details.species).number)
        if unlisted or mon.species.family == family:
            return mon
    return from_details(dex, details, name)


def party_index(side: Side, mon: Pokemon, taken: Sequence[int] = ()) -> int | None:
    """Where `mon` is in the party. One not seen before counts as the first unknown that is not taken."""
    if mon in side.party:
        return side.party.index(mon)
    for index, other in enumerate(side.party):
        if other is None and index not in taken:
            return index
    return None


def bring_in(side: Side, slot: int, mon: Pokemon) -> None:
    """Swap `mon` with the occupant of the slot, as the simulator does."""
    enlist(side, mon)
    index = slot if side.party[slot] is None and mon not in side.party else party_index(side, mon)
    if index is None:  # There is no room, so Illusion may have made one Pokemon look like two.
        names = [member and member.name for member in side.party]
        twins = [i for i, name in enumerate(names) if name and names.count(name) > 1]
        index = next((i for i in reversed(twins) if i == slot or i >= side.slots), None)
    if index is not None:
        side.party[index] = side.party[slot]
    elif len(side.party) < MAX_TEAM_SIZE:
        side.party.append(side.party[slot])
    side.party[slot] = mon


def remember(mon: Pokemon) -> Memory:
    """What to go back to, should the Pokemon that enters under this name turn out to be a disguise."""
    return _read_traces(mon), [slot.pp for slot in mon.moves]


def unmask(side: Side, slot: int, real: Pokemon, memory: Memory) -> None:
    """Move what happened since `memory` from the slot's apparent occupant to the `real` one."""
    apparent = side.party[slot]
    if apparent is None or apparent is real:
        return
    before, earlier_pp = dict(zip(_TRACES, memory[0], strict=True)), memory[1]
    for index, seen in enumerate(apparent.moves):
        spent = (earlier_pp[index] if index < len(earlier_pp) else seen.max_pp) - seen.pp
        if own := real.move_slot(seen.move.id):
            own.pp = max(own.pp - spent, 0)
        elif spent and not real.moves_complete:
            real.moves.append(MoveSlot(seen.move, seen.max_pp - spent, seen.max_pp))
        seen.pp += spent
    if apparent.item != before["item"]:
        real.item = apparent.item
    if apparent.terastallized and not before["terastallized"]:
        real.terastallized, real.tera_type = True, apparent.tera_type
    real.hp, real.max_hp, real.status = apparent.hp, apparent.max_hp, apparent.status
    real.stay, real.revealed = apparent.stay, True
    real.learn_ability("illusion")
    for name, value in before.items():
        setattr(apparent, name, value)
    apparent.moves, apparent.stay = apparent.moves[: len(earlier_pp)], Stay()
    bring_in(side, slot, real)
