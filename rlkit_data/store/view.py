"""Some episodes of a revision, and where they are stored."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rlkit_data.store.segment import Segment
from rlkit_data.store.snapshot import Snapshot


class View:
    """`numbers` are episodes of the snapshot; a range stays a range, so opening costs nothing per episode."""

    def __init__(self, snapshot: Snapshot, numbers: range | np.ndarray) -> None:
        self.snapshot, self.numbers = snapshot, numbers

    @cached_property
    def episodes(self) -> np.ndarray:
        numbers = self.numbers
        return np.arange(numbers.start, numbers.stop, numbers.step) if isinstance(numbers, range) else numbers

    @cached_property
    def is_whole(self) -> bool:
        whole = range(self.snapshot.offsets[-1])
        if isinstance(self.numbers, range):
            return self.numbers == whole
        return np.array_equal(self.numbers, np.arange(len(whole)))

    @cached_property
    def segments(self) -> list[Segment]:
        """Those that hold any of the episodes, in the snapshot's order, with their indexes read."""
        return self.snapshot.opened(self._placement[0])

    def table(self, column: str) -> np.ndarray:
        """A numeric column of the stored episode table."""
        return self.collect(lambda segment: segment.table[column])

    def collect(self, values: Callable[[Segment], Sequence[Any] | np.ndarray]) -> np.ndarray:
        """Given one number for each episode of a segment, that of each episode of the view."""
        parts = [values(segment) for segment in self.segments]
        return np.concatenate(parts)[self._placement[1]] if parts else np.zeros(0, int)

    def collect_objects(self, values: Callable[[Segment], Sequence[Any]]) -> list[Any]:
        joined = [value for segment in self.segments for value in values(segment)]
        return [joined[position] for position in self._placement[1].tolist()]

    def lacks(self, path: str) -> bool:
        """Whether any episode of the view lacks the field."""
        if not self.snapshot.manifest.schema.fields[path].optional:
            return False
        return bool(self.collect(lambda segment: segment.lacks(path)).any())

    @cached_property
    def _placement(self) -> tuple[np.ndarray, np.ndarray]:
        """The segments used, and each episode's position among all the episodes of those."""
        segments, numbers = self.snapshot.locate(self.episodes)
        sizes = np.diff(self.snapshot.offsets) * (
            np.bincount(segments, minlength=len(self.snapshot.segments)) > 0
        )
        return np.flatnonzero(sizes), (np.cumsum(sizes) - sizes)[segments] + numbers
