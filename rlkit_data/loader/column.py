"""A column: one field's pieces, and the compiled gather that widens rows of them straight into a batch."""

import math
from collections.abc import Mapping

import numba
import numpy as np

from rlkit_data.loader.memory import address_of, byte_at, copy, prefetch, zero
from rlkit_data.loader.narrowing import CONSTANT, PALETTE, PLAIN, Piece, Recipe, lookup_table
from rlkit_schemas import FieldSpec

_AHEAD = 16  # rows; enough to cover a read from main memory


class Column:
    """Rows are named by block and by row within it. Row -1 is padding, and gathers as zeros.

    The kernels check nothing: callers ask only for blocks that were given, and rows that those have.
    """

    def __init__(self, spec: FieldSpec, pieces: Mapping[int, Piece], blocks: int) -> None:
        self.dtype, self.shape = np.dtype(spec.dtype), spec.shape
        self.row_bytes = self.dtype.itemsize * math.prod(self.shape)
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
        self._owners = pieces, tables  # of the memory behind the addresses

    def gather(self, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill C-contiguous `out` with the true rows. `blocks` and `rows` are flat int64."""
        target = out.reshape(-1).view(np.uint8)
        if self.plain:
            _gather_plain(self._places, blocks, rows, target, self.row_bytes)
        else:
            _gather_narrow(self._places, self._lanes, blocks, rows, target, self.row_bytes)
        return out

    def gather_codes(self, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        """Fill uint8 `out`, [rows, at least narrow_bytes], with the rows as they are stored."""
        _gather_codes(self._places, blocks, rows, out)


@numba.njit(nogil=True, cache=True)
def _gather_plain(
    places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray, size: int
) -> None:
    # Each literal size inlines as a loop of single moves.
    if size == 1:
        _copy_rows(places, blocks, rows, address_of(out), 1)
    elif size == 4:
        _copy_rows(places, blocks, rows, address_of(out), 4)
    elif size == 8:
        _copy_rows(places, blocks, rows, address_of(out), 8)
    else:
        _copy_rows(places, blocks, rows, address_of(out), size)


@numba.njit(inline="always")
def _copy_rows(places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, target: int, size: int) -> None:
    for i in range(len(rows)):
        if i + _AHEAD < len(rows):
            coming = places[blocks[i + _AHEAD], 0] + rows[i + _AHEAD] * size
            prefetch(coming)
            if size > 8:
                prefetch(coming + min(size, 128) - 1)
        if rows[i] < 0:
            zero(target + i * size, size)
        else:
            copy(target + i * size, places[blocks[i], 0] + rows[i] * size, size)


@numba.njit(nogil=True, cache=True)
def _gather_codes(places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        if rows[i] >= 0:
            address, size = places[blocks[i], 0], places[blocks[i], 1]
            copy(address_of(out) + i * out.shape[1], address + rows[i] * size, size)


@numba.njit(nogil=True, cache=True)
def _gather_narrow(
    places: np.ndarray, lanes: np.ndarray, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray, size: int
) -> None:
    ahead = 2 if size > 1024 else _AHEAD
    end = address_of(out) + len(out)
    for i in range(len(rows)):
        if i + ahead < len(rows):
            address, narrow = places[blocks[i + ahead], 0], places[blocks[i + ahead], 1]
            for offset in range(0, min(narrow, 1024) + 63, 64):
                prefetch(address + rows[i + ahead] * narrow + offset)
        target = address_of(out) + i * size
        if rows[i] < 0:
            zero(target, size)
            continue
        block = blocks[i]
        source = places[block, 0] + rows[i] * places[block, 1]
        for lane in range(places[block, 2], places[block, 3]):
            kind, narrow, wide = lanes[lane, 0], lanes[lane, 1], lanes[lane, 2]
            width, table = lanes[lane, 3], lanes[lane, 4]
            if kind == PALETTE:
                _widen(target, source, wide, table, width, narrow, end)
            elif kind == CONSTANT:
                copy(target, table, wide)
            elif kind == PLAIN:
                copy(target, source, wide)
            else:
                cells = narrow // 2
                _widen(target, source, wide, table, width, cells, end)
                for cell in range(cells):
                    copy(target + cell * width, source + cells + cell, 1)
            source += narrow
            target += wide


@numba.njit(inline="always")
def _widen(target: int, source: int, size: int, table: int, width: int, count: int, end: int) -> None:
    """`count` index bytes to `size` bytes. The last lookup may spill into what is written next."""
    if target + count * width > end:
        count -= 1
        copy(target + count * width, table + byte_at(source + count) * width, size - count * width)
    if width == 32:
        _look_up(target, source, table, count, 32)
    elif width == 16:
        _look_up(target, source, table, count, 16)
    elif width == 8:
        _look_up(target, source, table, count, 8)
    elif width == 4:
        _look_up(target, source, table, count, 4)
    else:
        _look_up(target, source, table, count, 64)


@numba.njit(inline="always")
def _look_up(target: int, source: int, table: int, count: int, width: int) -> None:
    for i in range(count):
        copy(target + i * width, table + byte_at(source + i) * width, width)
