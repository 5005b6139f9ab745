"""Action numbers for Showdown choices, both ways, and the mask of those that a request allows."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations, permutations

import numpy as np

from rlkit_converters.showdown.choices.legality import (
    Offer,
    choices_in,
    forced_passes,
    legal_targets,
    move_target_type,
    slot_offer,
)
from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.parsing.choice_strings import (
    GIMMICKS,
    MOVE,
    ONLY_OPTIONS,
    PASS,
    TEAM_PREVIEW,
    SlotChoice,
    format_choice,
    format_team_choice,
    parse_choice,
    parse_team_choice,
)
from rlkit_converters.showdown.parsing.protocol import nickname
from rlkit_converters.showdown.state.battle import MOVE_SLOTS, PARTY_SIZE
from rlkit_data.errors import FormatError

_POSITIONS = range(1, PARTY_SIZE + 1)


class ActionCodec:
    """One numbering of choices. Use `SINGLES`, `DOUBLES` or `VGC`.

    A turn or forced switch is numbered by its slots' places in `options`: `a` in singles and
    `len(options) * a + b` in doubles. A team choice is `preview_offset` plus its place in `previews`.
    """

    def __init__(
        self,
        name: str,
        slots: int,
        options: Sequence[SlotChoice],
        previews: Sequence[tuple[int, ...]],
        preview_offset: int,
    ) -> None:
        self.name, self.slots, self.preview_offset = name, slots, preview_offset
        self.options, self.previews = tuple(options), tuple(previews)
        self.turn_actions: int = len(options) ** slots
        self.size = max(self.turn_actions, preview_offset + len(previews))
        self._option_numbers = {option: number for number, option in enumerate(options)}
        self._preview_numbers = {preview: number for number, preview in enumerate(previews)}

    def __repr__(self) -> str:
        return f"<ActionCodec {self.name}: {self.size} actions>"

    def encode(self, choice: str, request: Request | None = None) -> int:
        """The number of a choice; -1 for `default`. Moves and Pokemon given by name need the request."""
        if choice == "default":
            return -1
        if choice.startswith("team"):
            return self._encode_team(choice)
        parts = parse_choice(choice)
        if request is not None:
            parts = number_choice(parts, request, self.slots)
        numbers = list(map(self._option_numbers.get, parts))
        if len(parts) != self.slots or None in numbers:
            advice = "Pass the request, or give moves by number" if any(p.name for p in parts) else _OTHER
            raise FormatError(f"the {self.name} action space has no number for '{choice}'. {advice}.")
        action = 0
        for number in numbers:
            action = action * len(self.options) + (number or 0)
        return action

    def decode(self, action: int, kind: str = MOVE) -> str:
        """The choice string. `kind` matters only to `VGC`, whose team choices share the first 90 numbers."""
        action = int(action)
        if action == -1:
            return "default"
        if kind == TEAM_PREVIEW or action >= self.turn_actions:
            if 0 <= action - self.preview_offset < len(self.previews):
                return format_team_choice(self.previews[action - self.preview_offset])
        elif action >= 0:
            numbers = divmod(action, len(self.options)) if self.slots == 2 else (action,)
            return format_choice(self.options[number] for number in numbers)
        raise FormatError(
            f"{action} is not a {kind} action of the {self.name} space. Choose one by its mask."
        )

    def mask(self, request: Request) -> np.ndarray:
        """[size] bool: the actions that a request, the simulator's own or a rebuilt one, offers."""
        mask = np.zeros(self.size, dtype=bool)
        if request.get("wait"):
            return mask
        if request.get("teamPreview"):
            team = min(len(request["side"]["pokemon"]), PARTY_SIZE)
            picks = min(request.get("maxChosenTeamSize") or team, team)
            lengths, highest = self._preview_shapes
            mask[self.preview_offset :][: len(self.previews)] = (lengths == picks) & (highest <= team)
            return mask
        first = _offered(self, slot_offer(request, 0, self.slots), 0)
        if self.slots == 1:
            mask[first] = True
            return mask
        pairs = (first[:, None] * len(self.options) + _offered(self, slot_offer(request, 1, 2), 1)).ravel()
        mask[pairs] = self._compatible[pairs]
        if (
            "forceSwitch" in request
            and forced_passes(request, self.slots) == 1
            and all(request["forceSwitch"])
        ):
            mask[self.turn_actions - 1] = False  # The last Pokemon must take one of the two slots.
        return mask

    def loosest_mask(self, kind: str) -> np.ndarray:
        """[size] bool: every action of this kind of decision."""
        mask = np.zeros(self.size, dtype=bool)
        if kind == TEAM_PREVIEW:
            mask[self.preview_offset :][: len(self.previews)] = True
        else:
            mask[: self.turn_actions] = True
        return mask

    @cached_property
    def _compatible(self) -> np.ndarray:
        """[options * options] bool: no Pokemon enters twice and no gimmick is used twice."""
        claims = np.array([str(o) if o.verb == "switch" else o.gimmick for o in self.options])
        return ((claims[:, None] != claims) | (claims == "")).ravel()

    @cached_property
    def _preview_shapes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([len(p) for p in self.previews]), np.array([max(p) for p in self.previews])

    def _encode_team(self, choice: str) -> int:
        positions = parse_team_choice(choice)
        leads, bench = positions[: self.slots], tuple(sorted(positions[self.slots :]))
        for preview in (leads + bench, tuple(sorted(leads)) + bench):
            if preview in self._preview_numbers:
                return self.preview_offset + self._preview_numbers[preview]
        raise FormatError(f"the {self.name} action space has no number for '{choice}'. {_OTHER}.")


@lru_cache(maxsize=1 << 13)
def _offered(codec: ActionCodec, offer: Offer, slot: int) -> np.ndarray:
    """The places in `codec.options` of a slot's choices."""
    numbers = map(codec._option_numbers.get, choices_in(offer, slot, codec.slots))
    return np.array([number for number in numbers if number is not None], int)


def number_choice(parts: Sequence[SlotChoice], request: Request, slots: int) -> tuple[SlotChoice, ...]:
    """A choice as the request would have it typed: by numbers, with only the targets that can be chosen.

    Servers log moves by name, and add the earlier target to a locked move and `dynamax` to every Max Move.
    """
    if slots == len(parts) == 1:
        return (_number_slot(parts[0], request, 0, 1),)
    parts = [*parts, *[PASS] * (slots - len(parts))]
    return tuple(_number_slot(part, request, slot, slots) for slot, part in enumerate(parts))


def _number_slot(part: SlotChoice, request: Request, slot: int, slots: int) -> SlotChoice:
    if part.verb == "switch" and part.name:
        names = [nickname(mon["ident"]).lower() for mon in request["side"]["pokemon"]]
        return (
            SlotChoice("switch", names.index(part.name.lower()) + 1) if part.name.lower() in names else part
        )
    if part.verb != "move" or slot >= len(request.get("active", ())):
        return part
    active = request["active"][slot]
    ids = [move["id"] for move in active["moves"]]
    number = part.number or (ids.index(part.name) + 1 if part.name in ids else 0)
    if not number and part.name in ONLY_OPTIONS:
        return SlotChoice("move", 1)
    if not 0 < number <= len(ids):
        return part
    gimmick = (
        ""
        if part.gimmick == "dynamax" and "canDynamax" not in active and "maxMoves" in active
        else part.gimmick
    )
    untargeted = slots == 1 or legal_targets(move_target_type(active, number - 1, gimmick), slot, slots) == (
        0,
    )
    return SlotChoice("move", number, 0 if untargeted else part.target, gimmick)


def _options(targets: Sequence[int], gimmicks: Sequence[str], party_size: int) -> list[SlotChoice]:
    moves = [
        SlotChoice("move", number, target, gimmick)
        for number in range(1, MOVE_SLOTS + 1)
        for gimmick in ("", *gimmicks)
        for target in targets
    ]
    return moves + [SlotChoice("switch", position) for position in range(1, party_size + 1)]


def _previews(leads: Sequence[tuple[int, ...]], bench_sizes: Sequence[int]) -> list[tuple[int, ...]]:
    return [
        (*lead, *bench)
        for size in bench_sizes
        for lead in leads
        for bench in combinations([position for position in _POSITIONS if position not in lead], size)
    ]


_OTHER = "See docs/applications/battles.md for what each space can say"
_TARGETS = (-2, -1, 0, 1, 2)
_SINGLES_OPTIONS = _options((0,), GIMMICKS, PARTY_SIZE)
_DOUBLES_OPTIONS = [*_options(_TARGETS, GIMMICKS, PARTY_SIZE), PASS]

SINGLES = ActionCodec(
    "singles",
    1,
    _SINGLES_OPTIONS,
    _previews(list(permutations(_POSITIONS, 1)), range(6)),
    len(_SINGLES_OPTIONS),
)
"""The codec of singles."""
DOUBLES = ActionCodec(
    "doubles",
    2,
    _DOUBLES_OPTIONS,
    _previews(list(permutations(_POSITIONS, 2)), range(5)),
    len(_DOUBLES_OPTIONS) ** 2,
)
"""The codec of any doubles."""
# EliteFurretAI's MDBO numbering.
VGC = ActionCodec(
    "vgc",
    2,
    [*_options(_TARGETS, GIMMICKS[:1], 4), PASS],
    _previews(list(combinations(_POSITIONS, 2)), [2]),
    0,
)
"""The smaller codec of generation 9 doubles with four Pokemon picked."""
CODECS = {codec.name: codec for codec in (SINGLES, DOUBLES, VGC)}
