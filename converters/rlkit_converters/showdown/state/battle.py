"""A battle as one viewer knows it. None always means "not known to this viewer"."""

from dataclasses import dataclass, field
from typing import Any

from rlkit_converters.showdown.dex import Dex, Move, Species, load_dex
from rlkit_converters.showdown.parsing.choice_strings import MOVE
from rlkit_converters.showdown.parsing.header import Header
from rlkit_converters.showdown.parsing.protocol import OPPONENT, PLACES, SIDES, nickname
from rlkit_converters.showdown.parsing.teams import PokemonSet, compute_stats

MOVE_SLOTS = 4
PARTY_SIZE = 6
IN_ORDER = tuple(range(MOVE_SLOTS))


@dataclass(slots=True)
class MoveSlot:
    move: Move
    pp: int
    max_pp: int


@dataclass(slots=True, eq=False)
class Stay:
    """What a Pokemon loses when it leaves the field."""

    boosts: dict[str, int] = field(default_factory=dict)
    # Effects by id. The value is the move that an effect concerns, or the Pokemon that keeps it up.
    volatiles: dict[str, Any] = field(default_factory=dict)
    turns: int = 0
    last_move: str = ""
    first_move: str = ""  # The one that a Choice item would hold it to.
    locked: str = ""  # The move that it must use this turn, or "recharge".
    locking: str = ""  # The same for the next turn.
    streak: int = 0  # Turns so far in a locking move.
    protects: int = 0  # Protecting moves in a row.
    revived: bool = False  # It was revived in its slot and is about to be sent out again.
    regenerated: bool = False  # Only some simulator versions log what Regenerator heals.
    types: tuple[str, ...] | None = None  # Set by moves such as Soak.
    row: bytes = b""  # Off the field, its part of a snapshot, which holds while it is as `described`.
    described: tuple[Any, ...] = ()
    own_moves: list[MoveSlot] | None = None  # Put aside by Transform or Mimic.


@dataclass(slots=True, eq=False)
class Pokemon:
    name: str
    species: Species  # Its present forme.
    lasting_species: Species  # The forme it has on the bench.
    level: int = 100
    gender: str = ""
    set: PokemonSet | None = None
    hp: int = 100  # In percent, unless the viewer is told more.
    max_hp: int = 100
    status: str = ""
    status_turns: int = 0
    item: str | None = None  # "" for none.
    ability: str | None = None
    lasting_ability: str | None = None
    first_item: str | None = None  # What it came into the battle with, once that has shown.
    first_ability: str | None = None
    tera_type: str | None = None
    terastallized: bool = False
    moves: list[MoveSlot] = field(default_factory=list)  # Without a set, in the order first seen.
    move_places: tuple[int, ...] = IN_ORDER  # The slot, from 0, of each of its first four moves.
    moves_complete: bool = False
    pp_doubt: int = 0  # PP that may have gone without the log saying from which move.
    ate_berry: bool = False
    revealed: bool = False  # It has been on the field.
    stay: Stay = field(default_factory=Stay)
    stats_by_forme: dict[str, tuple[int, ...]] = field(
        default_factory=dict
    )  # A cache of `BattleState.stats`.

    @property
    def fainted(self) -> bool:
        return self.hp == 0

    @property
    def types(self) -> tuple[str, ...]:
        if self.terastallized and self.tera_type and self.tera_type != "stellar":
            return (self.tera_type,)
        return self.species.types if self.stay.types is None else self.stay.types

    def move_slot(self, id: str) -> MoveSlot | None:
        for slot in self.moves:
            if slot.move.id == id:
                return slot
        return None

    def learn_ability(self, ability: str) -> None:
        if self.ability is None:
            self.ability = ability
            if "transform" not in self.stay.volatiles:
                self.lasting_ability = ability
                self.first_ability = self.first_ability or ability

    def learn_item(self, item: str) -> None:
        """Any change of item is announced, so one that is still unknown has been there all along."""
        if self.item is None:
            self.item = item
            self.brought(item)

    def brought(self, item: str) -> None:
        if self.first_item is None:
            self.first_item = item

    def leave_field(self) -> None:
        if self.stay.own_moves is not None:
            self.moves = self.stay.own_moves
            self.moves_complete = self.set is not None
        self.species, self.ability, self.stay = self.lasting_species, self.lasting_ability, Stay()


@dataclass(slots=True, eq=False)
class Side:
    id: str
    slots: int
    roster: list[Pokemon] = field(default_factory=list)  # Every Pokemon heard of, in team-preview order.
    # Those in the battle, in the order that `switch N` counts: the field first. None is one not yet seen.
    party: list[Pokemon | None] = field(default_factory=list)
    size: int | None = None
    ordered: bool = False  # The viewer knows the party's true order.
    conditions: dict[str, int] = field(default_factory=dict)  # Layers of hazards; else the turn it began.
    gimmicks_used: set[str] = field(default_factory=set)

    @property
    def active(self) -> list[Pokemon]:
        """Those that stand on the field."""
        if self.slots == 1:  # This is asked several times for each decision, and a loop is slow.
            mon = self.party[0] if self.party else None
            return [mon] if mon and mon.hp and mon.revealed else []
        return [mon for mon in self.party[: self.slots] if mon and mon.hp and mon.revealed]

    def named(self, name: str) -> Pokemon | None:
        for mon in self.roster:
            if mon.name == name:
                return mon
        return None


class BattleState:
    """Everything that the player on side `viewer` knows at one moment."""

    def __init__(self, header: Header, viewer: str) -> None:
        self.header = header
        self.dex: Dex = load_dex(header.generation)
        self.viewer = viewer
        self.sides = {side: Side(side, header.slots) for side in SIDES}
        self.own, self.foe = self.sides[viewer], self.sides[OPPONENT[viewer]]
        self._places = {
            ident: (self.sides[side], slot) for ident, (side, slot) in PLACES.items() if slot < header.slots
        }
        self.started = False
        self.turn = 0
        self.kind = MOVE  # Of the decision at hand.
        self.mover: Pokemon | None = None  # Who used `move`, the latest of this turn.
        self.aim = ""  # The ident of its target.
        self.move: Move = self.dex.move("")
        self.weather = ""
        self.weather_turn = 0
        self.fields: dict[str, int] = {}  # Terrains, rooms and Gravity, with the turn each began.

    def pokemon(self, ident: str) -> Pokemon | None:
        """The Pokemon that `p1a: Rex` (by its slot) or `p1: Rex` (by its name) refers to."""
        if place := self._places.get(ident[:3]):
            return place[0].party[place[1]] if self.started else None
        side = self.sides.get(ident[:2])
        return side.named(nickname(ident)) if side else None

    def stats(self, mon: Pokemon, forme: Species) -> tuple[int, ...]:
        """Its six stats in a forme, without boosts; those of an even spread if its set does not give them."""
        if forme.id not in mon.stats_by_forme:
            own = mon.set if forme.family == mon.lasting_species.family else None
            mon.stats_by_forme[forme.id] = compute_stats(self.dex, forme, mon.level, own)
        return mon.stats_by_forme[forme.id]

    def working_item(self, mon: Pokemon) -> str | None:
        """Its item, or "" while something suppresses it."""
        suppressed = "magicroom" in self.fields or "embargo" in mon.stay.volatiles
        clumsy = mon.ability == "klutz" and self.working_ability(mon, mon.ability)
        return "" if suppressed or clumsy else mon.item

    def working_ability(self, mon: Pokemon, ability: str | None) -> str | None:
        """`ability`, or "" while something would suppress it on this Pokemon."""
        if "gastroacid" in mon.stay.volatiles:
            return ""
        return "" if "neutralizinggas" in self.fields and mon.item != "abilityshield" else ability
