"""Changes to a published copy. A publication is a list of them, and the copy is whole after each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

Change = Mapping[str, Callable[[], bytes] | None]
"""Files that change together, by path: what makes the content when its turn comes, or None to delete."""


@dataclass
class Plan:
    """What one kind of file needs.

    Attributes:
        before: files that no reader will look at until the switch.
        switch: made together with the latest revision's manifest.
        after: what is left to do once that is there.
    """

    before: list[Change] = field(default_factory=list)
    switch: Change = field(default_factory=dict)
    after: list[Change] = field(default_factory=list)


def in_order(*plans: Plan) -> list[Change]:
    switch = {path: content for plan in plans for path, content in plan.switch.items()}
    before, after = ([c for plan in plans for c in getattr(plan, part)] for part in ("before", "after"))
    return [change for change in (*before, switch, *after) if change]


def deletions(paths: Iterable[str]) -> list[Change]:
    return [{path: None} for path in sorted(paths)]


def joined(changes: Iterable[Change], most_files: int) -> Iterator[Change]:
    """The fewest changes of up to so many files that do the same, in the same order."""
    part: Change = {}
    for change in changes:
        if part and len(part) + len(change) > most_files:
            yield part
            part = {}
        part = {**part, **change}
    if part:
        yield part
