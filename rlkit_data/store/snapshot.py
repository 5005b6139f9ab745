"""One revision, open for reading."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from rlkit_data.store.manifest import Manifest, despite_expiry, read_manifest
from rlkit_data.store.segment import Segment
from rlkit_data.store.shards import ArrayReader
from rlkit_data.store.storage import LocalStorage, Storage, StoredFile

_PARALLEL_FETCHES = 32


class Snapshot:
    """Everything that it names is immutable, so later commits change nothing here."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage, self.manifest = storage, manifest
        reader = ArrayReader(storage, manifest.revision)
        self.segments = [Segment(line, reader) for line in manifest.segments]
        self.offsets = np.cumsum([0, *(line.episodes for line in manifest.segments)])

    @classmethod
    def latest(cls, storage: Storage, indexes: bool = False) -> "Snapshot | None":
        """None if nothing has been committed yet. With `indexes` they are read now, ahead of any `gc`."""

        def read(numbers: list[int]) -> Snapshot | None:
            snapshot = cls(storage, read_manifest(storage, numbers[-1])) if numbers else None
            if snapshot and indexes:
                for segment in snapshot.opened(range(len(snapshot.segments))):
                    segment.load_index()
            return snapshot

        return despite_expiry(storage, read)

    @cached_property
    def checksum(self) -> str:
        """Covers every stored byte, through the indexes. A copy of the dataset has the same one."""
        indexes = "".join(line.index_sha256 for line in self.manifest.segments)
        return hashlib.sha256(indexes.encode()).hexdigest()

    def files(self) -> set[StoredFile]:
        """All that the manifest names, through the indexes."""
        segments = self.opened(range(len(self.segments)))
        return {file for segment in segments for file in (segment.index_file, *segment.files.values())}

    def locate(self, episodes: Any) -> tuple[Any, Any]:
        """The segment of an episode, or of each in an array, and its number within that."""
        segments = np.searchsorted(self.offsets, episodes, side="right") - 1
        return segments, episodes - self.offsets[segments]

    def opened(self, numbers: Iterable[int]) -> list[Segment]:
        """These segments with their indexes read: many at once from a remote store, where each is a wait."""
        segments = [self.segments[number] for number in numbers]
        if not isinstance(self.storage, LocalStorage):
            with ThreadPoolExecutor(_PARALLEL_FETCHES) as executor:
                list(executor.map(Segment.load_index, segments))
        return segments
