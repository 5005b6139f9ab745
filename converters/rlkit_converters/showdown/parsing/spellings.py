"""Events as servers wrote them before about 2015, put into today's spelling."""

from collections.abc import Iterator, Sequence

from rlkit_converters.showdown.parsing.protocol import Event, move_id, nickname, tag

_ABOUT_SIDES = frozenset({"-sidestart", "-sideend"})
_CALLERS = frozenset({"assist", "copycat", "mefirst", "metronome", "mirrormove", "naturepower", "sleeptalk"})
_FORME_CHANGES = ("detailschange", "-formechange")


def modernise(events: list[Event]) -> list[Event]:
    """Slot letters, one Pokemon for each `-sethp`, a source for each called move, and `-mega`."""
    if any(event[0] in ("switch", "move", "faint") and event[1][2:3] == ":" for event in events):
        events = list(_with_slot_letters(events))
    if ("upkeep",) in events:  # It came in with generation 7, when all else had settled.
        return events
    return list(_respelled(events))


def _with_slot_letters(events: Sequence[Event]) -> Iterator[Event]:
    """`p1: Rex` is `p1a: Rex` while Rex is on the field. Off it, that is still how it is written."""
    places: dict[str, str] = {}  # By side and slot, as "p1a", the Pokemon there.

    def placed(ident: str) -> str:
        if ident[2:3] != ":":
            return ident
        place = next((p for p, name in places.items() if (p[:2], name) == (ident[:2], nickname(ident))), None)
        return place + ident[2:] if place else ident

    for kind, *parts in events:
        if kind in ("switch", "drag", "replace"):
            parts[0] = f"{parts[0][:2]}a{parts[0][2:]}" if parts[0][2:3] == ":" else parts[0]
            places[parts[0][:3]] = nickname(parts[0])
        elif kind not in _ABOUT_SIDES:
            parts = [f"[of] {placed(p[4:].strip())}" if p.startswith("[of]") else placed(p) for p in parts]
        yield (kind, *parts)


def _respelled(events: Sequence[Event]) -> Iterator[Event]:
    announced = any(event[0] == "-mega" for event in events)
    for before, event in zip([("",), *events], events, strict=False):
        kind = event[0]
        if kind == "-sethp" and len(event) > 4 and event[3][:1] == "p":  # Pain Split
            yield (*event[:3], *event[5:])
            yield (kind, *event[3:])
        elif kind == "move" and before[:2] == event[:2] and _is_called(event, before):
            yield (*event, *[""] * (4 - len(event)), f"[from]{before[2]}")
        else:
            yield event
        if (
            kind in _FORME_CHANGES
            and not announced
            and "-Mega" in event[2]
            and before[0] not in _FORME_CHANGES
        ):
            yield ("-mega", event[1])


def _is_called(move: Event, before: Event) -> bool:
    return move_id(before[2]) in _CALLERS and tag(move, "[from]") is None
