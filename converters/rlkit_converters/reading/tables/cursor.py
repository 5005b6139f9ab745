"""The fields of a table as unread columns, over a reader that only goes forwards."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from rlkit_converters.reading.columns import View, joined
from rlkit_converters.reading.tables.arrangement import Field
from rlkit_data.errors import FormatError

Rows = Mapping[str, Field]


class Cursor:
    """Holds the blocks from the last row asked for onwards, or with `keep` all. Going back starts again."""

    def __init__(self, blocks: Callable[[], Iterator[Rows]], keep: bool) -> None:
        self._blocks, self._keep = blocks, keep
        self._restart()

    def read(self, path: str, start: int, stop: int) -> Field:
        if self._held and start < self._held[0][0]:
            self._restart()
        while self._end < stop or not self._held:
            if (rows := next(self._reader, None)) is None:
                raise FormatError(
                    "it changed while it was read. Wait until it is written, and run with --replace."
                )
            self._held.append((self._end, rows))
            self._end += len(rows[path].places)
            while not self._keep and len(self._held) > 1 and self._held[1][0] <= start:
                del self._held[0]
        first = max(bisect_right(self._held, start, key=_first_row) - 1, 0)
        last = max(bisect_left(self._held, stop, key=_first_row), first + 1)
        return joined([rows[path][max(start - at, 0) : stop - at] for at, rows in self._held[first:last]])

    def _restart(self) -> None:
        self._reader, self._end = self._blocks(), 0
        self._held: list[tuple[int, Rows]] = []


class Column(View):
    """One field of all rows. `empty_rows` is [rows] bool if the first pass noted it, to save another."""

    empty_rows: np.ndarray | None = None


def _first_row(held: tuple[int, Rows]) -> int:
    return held[0]
