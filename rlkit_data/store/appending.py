"""Adding segments to a revision, so that ids stay unique and small segments do not pile up."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from rlkit_data.errors import FormatError
from rlkit_data.store.lookup import Lookup
from rlkit_data.store.manifest import Commit, SegmentLine
from rlkit_data.store.record import Record
from rlkit_data.store.segment import Segment
from rlkit_data.store.segment_writer import SEGMENT_EPISODES
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.transaction import Draft, Transaction
from rlkit_schemas import Schema, SchemaConflict

_MERGE_COUNT, _MERGE_TRIES = 8, 2
_MERGE_SHARE, _MERGE_FACTOR = 1 / 8, 16
"""A commit may rewrite this share of a full segment, or this many times what it adds."""


def append(
    transaction: Transaction,
    head: Snapshot | None,
    schema: Schema,
    old: Sequence[SegmentLine],
    new: Sequence[SegmentLine],
    commit: Commit,
) -> Draft:
    """A draft of the segments `old` and `new`, under a schema that covers `head`'s too."""
    try:
        schema = head.manifest.schema.merged(schema) if head else schema
    except SchemaConflict as conflict:
        raise FormatError(
            f"{transaction.storage.url}: another writer committed first, and this one no longer fits: "
            f"{conflict}. Write to another dataset."
        ) from None
    lines = [*old, *new]
    if transaction.losses > _MERGE_TRIES:  # Merging makes it slow to win, and a later commit can do it.
        return Draft(commit, schema, lines)
    sizes = [
        max(line.raw_bytes / transaction.segment_bytes, line.episodes / SEGMENT_EPISODES) for line in lines
    ]
    start = _small_tail(sizes, min(1, max(_MERGE_SHARE, _MERGE_FACTOR * sum(sizes[len(old) :]))))
    return Draft(commit, schema, [*lines[:start], *rewrite(transaction, lines[start:])])


def rewrite(
    transaction: Transaction,
    lines: Iterable[SegmentLine],
    change: Callable[[Record], Record | None] = lambda record: record,
) -> list[SegmentLine]:
    """The episodes of these segments, in new ones of full size. `change` gives None to leave one out."""
    writer = transaction.segment_writer()
    for segment in map(transaction.open, lines):
        for number in range(segment.line.episodes):
            if record := change(Record.stored(segment, number)):
                writer.add(record)
    return writer.finish()


class UniqueIds:
    """Gives a new id to an episode that comes with one which the dataset has already.

    Attributes:
        copies: how many got one in the last call.
    """

    def __init__(self, transaction: Transaction, lookup: Lookup | None = None) -> None:
        self.transaction, self.lookup, self.copies = transaction, lookup or Lookup(), 0

    def apply(self, old: Sequence[Segment], new: Sequence[Segment]) -> list[SegmentLine]:
        """The segments `new`, written again where an id is in `old` or came before."""
        holders = self.lookup.holding(old, (episode_id for s in new for episode_id in s.table["id"]))
        used = {episode_id for segment in holders for episode_id in segment.table["id"]}
        self.copies = 0

        def renamed(record: Record) -> Record:
            if record.row["id"] not in used:
                used.add(record.row["id"])
                return record
            self.copies += 1
            return replace(record, row={**record.row, "id": uuid.uuid4().hex})

        lines = []
        for segment in new:
            own = set(segment.table["id"])
            if len(own) == segment.line.episodes and own.isdisjoint(used):
                used |= own
                lines.append(segment.line)
            else:
                lines += rewrite(self.transaction, [segment.line], renamed)
        return lines


def _small_tail(sizes: Sequence[float], most: float) -> int:
    """Where the run of last segments starts that is worth merging; len(sizes) if there is none.

    A segment is merged only into one at least three times its size, so over many commits each episode is
    rewritten a logarithmic number of times. The run's sizes sum to `most` at most.
    """
    best, after = len(sizes), 0.0
    for start in reversed(range(len(sizes))):
        if after + sizes[start] > most:
            break
        if len(sizes) - start >= _MERGE_COUNT and 2 * sizes[start] <= after:
            best = start
        after += sizes[start]
    return best
