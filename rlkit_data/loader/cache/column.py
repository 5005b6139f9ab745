"""A column: one field's pieces, as tables that the compiled gathers can follow."""

from collections.abc import Mapping, Sequence

import numpy as np

from rlkit_data.loader.buffers import aligned_bytes
from rlkit_data.loader.cache.narrowing import Piece, Recipe, lookup_table
from rlkit_data.loader.kernels import gather, streaming_stores, windows
from rlkit_data.loader.kernels.intrinsics import LINE
from rlkit_data.loader.kernels.lanes import PLAIN, SPLIT
from rlkit_schemas import FieldSpec

_LONG_ROW_BYTES = 1024
_LARGE_BATCH_BYTES = 1 << 20


class Column:
    """Rows are named by block and by row within it. Row -1 is padding, and gathers as zeros.

    The kernels check nothing: callers ask only for blocks that were given, and rows that those have.
    """

    def __init__(self, spec: FieldSpec, pieces: Mapping[int, Piece], blocks: int) -> None:
        self.dtype, self.shape = np.dtype(spec.dtype), spec.shape
        self.row_bytes = spec.row_bytes
        numbers: dict[Recipe, int] = {}
        self.recipe_of = np.zeros(blocks, int)
        self._places = np.zeros((blocks, 4), np.int64)  # address, bytes a row, first lane, end of lanes
        for block, piece in pieces.items():
            self.recipe_of[block] = numbers.setdefault(piece.recipe, len(numbers))
            self._places[block, :2] = piece.codes.ctypes.data, piece.codes.shape[1]
        self.recipes = list(numbers)
        self.narrow_bytes = int(self._places[:, 1].max(initial=0))
        ends = np.cumsum([0, *map(len, self.recipes)])
        self._places[:, 2], self._places[:, 3] = ends[self.recipe_of], ends[self.recipe_of + 1]
        lanes = [lane for recipe in self.recipes for lane in recipe]
        tables = [lookup_table(lane.values, lane.itemsize, lane.bits) for lane in lanes]
        self._lanes = np.array(
            [
                (lane.kind, lane.narrow_bytes, lane.wide_bytes, lane.lookup_bytes, table.ctypes.data)
                for lane, table in zip(lanes, tables, strict=True)
            ],
            np.int64,
        )
        self.plain = all(lane.kind == PLAIN for lane in lanes)
        self._may_stream = self.row_bytes >= _LONG_ROW_BYTES and all(lane.kind != SPLIT for lane in lanes)
        self.copies_runs = self.plain and not self._may_stream
        self._zeros = np.zeros(self.row_bytes, np.uint8)
        self._owners = pieces, tables  # of the memory behind the addresses

    def gather(self, blocks: np.ndarray, rows: Sequence[np.ndarray], out: np.ndarray) -> None:
        """Fill C-contiguous `out`, [K, N, ...], with the true rows. `blocks` and each of K `rows` are [N]."""
        target = self._bytes(out, len(rows) * len(blocks))
        if self._may_stream and len(target) >= _LARGE_BATCH_BYTES and target.ctypes.data % LINE == 0:
            scratch = aligned_bytes(2 * LINE)
            streaming_stores.long_rows(
                self._places, self._lanes, blocks, np.stack(rows), target, self._zeros, scratch
            )
        elif self.plain:
            size = len(blocks) * self.row_bytes
            for k in range(0, len(rows), 2):
                pair, part = rows[k : k + 2], target[k * size : (k + 2) * size]
                gather.plain_rows(self._places, blocks, (pair[0], pair[-1]), part, self.row_bytes)
        else:
            gather.narrow_rows(self._places, self._lanes, blocks, np.stack(rows), target, self.row_bytes)

    def gather_runs(
        self, blocks: np.ndarray, rows: Sequence[np.ndarray], counts: np.ndarray, out: np.ndarray
    ) -> None:
        """Fill `out`, [K, N, L, ...], with `counts` rows from each of `rows` on. Only if `copies_runs`."""
        target = out.reshape(-1).view(np.uint8)
        gather.plain_runs(self._places, blocks, np.stack(rows), counts, target, self.row_bytes)

    def gather_codes(self, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        """Fill uint8 `out`, [N, at least narrow_bytes], with the rows as they are stored."""
        gather.codes(self._places, blocks, rows, out)

    def until_set(self, blocks: np.ndarray, rows: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Of a column of flags: each run of `spans` rows, cut off after its first that is set. All [N]."""
        return windows.until_set(self._places, blocks, rows, spans)

    def sums(
        self, blocks: np.ndarray, rows: np.ndarray, spans: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Of a column of float64: the weighted sum of each run of `spans` rows. All [N] but `weights`."""
        return windows.sums(self._places, blocks, rows, spans, weights)

    def _bytes(self, out: np.ndarray, rows: int) -> np.ndarray:
        # Any other size would leave memory unwritten, or overwrite what is not ours.
        assert out.flags.c_contiguous and out.nbytes == rows * self.row_bytes
        return out.reshape(-1).view(np.uint8)
