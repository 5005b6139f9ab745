"""Committing: the creation of the next manifest, tried again if another writer got there first."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from rlkit_data.errors import FormatError, StorageError
from rlkit_data.store.manifest import Commit, Manifest, SegmentLine, manifest_path, revisions
from rlkit_data.store.record import Record
from rlkit_data.store.segment import Segment, Source
from rlkit_data.store.segment_writer import SEGMENT_BYTES, SegmentWriter
from rlkit_data.store.shards import ArrayReader
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Storage
from rlkit_schemas import Schema, SchemaConflict

_MERGE_COUNT = 8


@dataclass(frozen=True)
class Draft:
    """The revision that a writer wants next."""

    commit: Commit
    schema: Schema
    segments: Sequence[SegmentLine]


class Transaction:
    """Owns the segments written under its id, and on exit removes those that no commit took."""

    def __init__(self, storage: Storage, segment_bytes: int = SEGMENT_BYTES) -> None:
        if not revisions(storage):
            check_vacant(storage)
        self.storage, self.segment_bytes = storage, segment_bytes
        self.id = uuid.uuid4().hex[:12]
        self._committed: set[str] = set()
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self.storage.lease(self.id))
        return self

    def __exit__(self, *exception: object) -> None:
        with self._stack, contextlib.suppress(StorageError):  # What stays is for `gc`.
            for name in self.storage.names("segments"):
                if name.startswith(f"{self.id}-") and name not in self._committed:
                    self.storage.remove(f"segments/{name}")

    def segment_writer(self) -> SegmentWriter:
        return SegmentWriter(self.storage, self.id, self.segment_bytes)

    def commit(self, plan: Callable[[Snapshot | None], Draft | None]) -> Manifest | None:
        """Commit what `plan` makes of the latest revision, and return it; None if it wants no change."""
        while True:
            head = Snapshot.latest(self.storage)
            if (draft := plan(head)) is None:
                return None
            revision = head.manifest.revision + 1 if head else 1
            if revisions(self.storage)[-1:] != ([revision - 1] if head else []):
                continue  # Else a revision that `gc` has expired meanwhile could be made again, unseen.
            created = datetime.now(UTC).isoformat(timespec="seconds")
            manifest = Manifest(revision, created, draft.commit, draft.schema, draft.segments)
            new = {line.id for line in draft.segments if line.id.startswith(self.id)} - self._committed
            if lost := new - set(self.storage.names("segments")):
                raise StorageError(f"{self.storage.url}/segments/{min(lost)} was deleted. Run again.")
            self._committed |= new  # Before the attempt: an interrupted one may have landed.
            if self.storage.create(manifest_path(revision), manifest.encode()):
                return manifest
            self._committed -= new

    def append(
        self, head: Snapshot | None, schema: Schema, lines: Sequence[SegmentLine], commit: Commit
    ) -> Draft:
        """A draft that holds the segments `lines` under a schema that covers `head`'s too."""
        try:
            schema = head.manifest.schema.merged(schema) if head else schema
        except SchemaConflict as conflict:
            raise FormatError(
                f"{self.storage.url}: another writer committed first, and this one no longer fits: "
                f"{conflict}. Write to another dataset."
            ) from None
        start = _small_tail([line.raw_bytes for line in lines], self.segment_bytes)
        return Draft(commit, schema, [*lines[:start], *self.rewrite(lines[start:])])

    def rewrite(
        self, lines: Iterable[SegmentLine], keep: Callable[[Source | None], bool] = lambda source: True
    ) -> list[SegmentLine]:
        """The episodes of these segments that `keep` accepts, in new segments of full size."""
        writer = self.segment_writer()
        for segment in map(self.open, lines):
            for number, source in enumerate(segment.sources):
                if keep(source):
                    writer.add(Record.of(segment.episode(number), source))
        return writer.finish()

    def open(self, line: SegmentLine) -> Segment:
        return Segment(line, ArrayReader(self.storage))


def _small_tail(sizes: Sequence[int], segment_bytes: int) -> int:
    """Where the run of last segments starts that is worth merging; len(sizes) if there is none.

    A segment is merged only into one at least three times its size, so over many commits each episode is
    rewritten a logarithmic number of times.
    """
    best, after = len(sizes), 0
    for start in reversed(range(len(sizes))):
        if after + sizes[start] > segment_bytes:
            break
        if len(sizes) - start >= _MERGE_COUNT and 2 * sizes[start] <= after:
            best = start
        after += sizes[start]
    return best


def check_vacant(storage: Storage) -> None:
    others = [name for name in storage.names("") if name not in ("revisions", "segments") and name[0] != "."]
    if others:
        raise StorageError(
            f"{storage.url} is not a dataset, and holds other files such as {others[0]}. "
            "Choose a new or empty folder."
        )
