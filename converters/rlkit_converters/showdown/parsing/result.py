"""Who won. A `|win|` line gives a name, and not every log says whose it is."""

from collections import Counter
from collections.abc import Mapping, Sequence

from rlkit_converters.showdown.parsing.header import Header
from rlkit_converters.showdown.parsing.protocol import OPPONENT, SIDES, Event, nickname, to_id
from rlkit_data.errors import FormatError

FULL_TEAM = 6


def find_winner(events: Sequence[Event], header: Header, players: Mapping[str, str]) -> str | None:
    """ "p1", "p2", "tie", or None if the log has no result or cannot tell whose it is.

    Args:
        players: by side, the names that the file gives outside the log.
    """
    result = next((event for event in events if event[0] in ("win", "tie")), None)
    if result is None:
        return None
    name = "|".join(result[1:]).strip()
    if result[0] == "tie" or not name:
        return "tie"
    listed = [(e[1], e[2].strip()) for e in events if e[0] == "player" and len(e) > 2 and e[2]]
    sides = _called(name, listed) or {name}.intersection(SIDES)
    if not sides:
        known = [*((e[1][:2], nickname(e[1])) for e in events if e[0] == "-sidestart"), *players.items()]
        sides = _called(name, known)
    if len(sides) == 1 and sides <= set(SIDES):
        return sides.pop()
    if len(beaten := _wiped_out(events, header)) == 1:
        return OPPONENT[beaten.pop()]
    if len({side for side, _ in listed}) > 1 and not sides:
        raise FormatError(
            "its '|win|' line does not name exactly one of the players in its '|player|' lines. "
            "If names were replaced, replace them in both."
        )
    return None


def _called(name: str, players: Sequence[tuple[str, str]]) -> set[str]:
    exact = {side for side, player in players if player == name}
    return exact or {side for side, player in players if to_id(player) == to_id(name) != ""}


def _wiped_out(events: Sequence[Event], header: Header) -> set[str]:
    """The sides that have no Pokemon left."""
    lost: Counter[str] = Counter()
    previewed: Counter[str] = Counter()
    sizes = {}
    for event in events:
        if event[0] == "faint" or (event[0] == "-heal" and "Revival Blessing" in event[-1]):
            lost[event[1][:2]] += 1 if event[0] == "faint" else -1
        elif event[0] == "poke":
            previewed[event[1]] += 1
        elif event[0] == "teamsize" and event[2].isdecimal():
            sizes[event[1]] = int(event[2])
    brought = {side: sizes.get(side) or previewed[side] or FULL_TEAM for side in SIDES}
    return {side for side, size in brought.items() if lost[side] >= min(size, header.picks or size)}
