"""Which entries of a side in a replay may have been Illusion in disguise."""

from collections.abc import Sequence

from rlkit_converters.showdown.parsing.protocol import Event, nickname, parse_details
from rlkit_converters.showdown.state.battle import Pokemon

_ILLUSIONISTS = ("zorua", "zoroark")


def doubtful_entries(events: Sequence[Event], side: str, roster: Sequence[Pokemon]) -> set[int]:
    """The indices of the side's switch events whose Pokemon was, or may have been, another one.

    An entry is cleared by a direct hit that does not unmask it, or by the illusionist having fainted.
    A side whose illusionist never shows, at team preview or in play, cannot be suspected.
    """
    own = [(index, event) for index, event in enumerate(events) if len(event) > 1 and event[1][:2] == side]
    suspected = any(mon.ability == "illusion" for mon in roster) or _betrays_illusion([e for _, e in own])
    doubtful: set[int] = set()
    entries: dict[str, int] = {}  # By slot letter, the entry that is still to be cleared.
    unmasked: set[str] = set()
    for position, (index, event) in enumerate(own):
        kind, slot = event[0], event[1][2:3]
        if kind in ("switch", "drag"):
            unmasked.discard(slot)
            entries.pop(slot, None)
            if _is_illusionist(event):
                unmasked.add(slot)
            elif suspected:
                entries[slot] = index
                doubtful.add(index)
        elif kind == "replace":
            entries.pop(slot, None)
            unmasked.add(slot)
        elif kind == "swap":
            entries.clear()
            unmasked.clear()
        elif kind == "-damage" and len(event) == 3 and slot in entries:
            if not _is_unmasked_next(own[position + 1 : position + 12], slot):
                doubtful.discard(entries.pop(slot))
        elif kind == "faint" and slot in unmasked:
            suspected = False
        elif kind == "-heal" and "Revival Blessing" in event[-1] and doubtful:
            suspected = True
    return doubtful


def _betrays_illusion(events: Sequence[Event]) -> bool:
    """Whether an illusionist is named, or a Pokemon enters that is already out or has fainted."""
    on_field: dict[str, str] = {}
    fainted: set[str] = set()
    for event in events:
        kind, name = event[0], nickname(event[1])
        if kind == "replace" or (kind in ("poke", "switch", "drag") and _is_illusionist(event)):
            return True
        if kind in ("switch", "drag"):
            if name in fainted or name in on_field.values():
                return True
            on_field[event[1][2:3]] = name
        elif kind == "swap":
            on_field = {"b" if slot == "a" else "a": name for slot, name in on_field.items()}
        elif kind == "faint":
            fainted.add(name)
            on_field.pop(event[1][2:3], None)
        elif kind == "-heal":
            fainted.discard(name)
    return False


def _is_illusionist(event: Event) -> bool:
    return parse_details(event[2]).species.startswith(_ILLUSIONISTS)


def _is_unmasked_next(following: Sequence[tuple[int, Event]], slot: str) -> bool:
    kinds = (event[0] for _, event in following if event[1][2:3] == slot)
    return next((kind for kind in kinds if kind in ("replace", "switch", "drag")), "") == "replace"
