"""Seeing through Illusion in a replay: which entries of a side were in disguise, or may have been."""

from collections.abc import Iterable, Sequence

from rlkit_converters.showdown.parsing.protocol import Event, nickname, parse_details

_ILLUSIONISTS = ("zorua", "zoroark")
_ENTRIES = ("switch", "drag")
_BETRAYING = frozenset({*_ENTRIES, "poke", "replace", "swap", "faint", "-heal"})
_TELLING = _BETRAYING | {"-damage"}


def see_through(
    events: Sequence[Event], side: str, suspected: bool = False
) -> tuple[Sequence[Event], set[int]]:
    """The events with the side's proven disguises taken off, and the indices of its entries still in doubt.

    A side whose illusionist never shows, at team preview or in play, is in no doubt unless it is `suspected`.
    """
    if not (suspected or _betrays_illusion(e for e in events if e[0] in _BETRAYING and e[1][:2] == side)):
        return events, set()
    own = [(i, event) for i, event in enumerate(events) if event[0] in _TELLING and event[1][:2] == side]
    events = list(events)
    for index, (name, details) in _disguises(own).items():
        events[index] = (events[index][0], f"{events[index][1][:3]}: {name}", details, *events[index][3:])
    return events, _doubtful_entries([(index, events[index]) for index, _ in own])


def _disguises(own: Sequence[tuple[int, Event]]) -> dict[int, tuple[str, str]]:
    """By entry, the name and details of the illusionist that it was.

    That shows when a hit unmasks it, or when it faints in disguise and its model comes back.
    """
    shown = [e for _, e in own if e[0] in (*_ENTRIES, "poke", "replace") and _is_illusionist(e)]
    kinds = {parse_details(event[2]).species for event in shown}
    sole = shown[-1] if len(kinds) == 1 else None
    disguises: dict[int, tuple[str, str]] = {}
    entries: dict[str, int] = {}  # By slot letter.
    fainted: dict[str, int] = {}  # By name, the entry in which it did.
    for index, event in own:
        kind, slot, name = event[0], event[1][2:3], nickname(event[1])
        if kind in _ENTRIES:
            entries[slot] = index
            if sole and name in fainted and not _is_illusionist(event):
                disguises[fainted.pop(name)] = nickname(sole[1]) or sole[2].partition(",")[0], sole[2]
        elif kind == "replace" and slot in entries:
            disguises[entries.pop(slot)] = name, event[2]
        elif kind == "swap":
            entries = {"b" if slot == "a" else "a": entry for slot, entry in entries.items()}
        elif kind == "faint" and slot in entries:
            fainted[name] = entries.pop(slot)
        elif kind == "-heal":
            fainted.pop(name, None)
    return disguises


def _doubtful_entries(own: Sequence[tuple[int, Event]]) -> set[int]:
    """An entry is cleared by a direct hit, by changing places with the illusionist, or by that one's end."""
    suspected, doubtful = True, set[int]()
    entries: dict[str, int] = {}  # By slot letter, the entry that is still to be cleared.
    unmasked: set[str] = set()
    for index, event in own:
        kind, slot = event[0], event[1][2:3]
        if kind in _ENTRIES:
            before, was_out = entries.pop(slot, -1), slot in unmasked
            unmasked.discard(slot)
            if _is_illusionist(event):
                unmasked.add(slot)
                doubtful.discard(before)
            elif suspected and not was_out:
                entries[slot] = index
                doubtful.add(index)
        elif kind == "swap":
            entries.clear()
            unmasked.clear()
        elif kind == "-damage" and len(event) == 3 and slot in entries:
            doubtful.discard(entries.pop(slot))
        elif kind == "faint" and slot in unmasked:
            suspected = False
        elif kind == "-heal" and "Revival Blessing" in event[-1]:
            suspected = True
    return doubtful


def _betrays_illusion(events: Iterable[Event]) -> bool:
    """Whether an illusionist is named, or a Pokemon enters that is already out or has fainted."""
    on_field: dict[str, str] = {}
    fainted: set[str] = set()
    for event in events:
        kind, name = event[0], nickname(event[1])
        if kind == "replace" or (kind in ("poke", *_ENTRIES) and _is_illusionist(event)):
            return True
        if kind in _ENTRIES:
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
