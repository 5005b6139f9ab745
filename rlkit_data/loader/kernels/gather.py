"""Compiled gathers for rows that are short, or few.

All kernels take a column's tables and check nothing:
    places: [blocks, 4]: a piece's address, its bytes a row, and its range in `lanes`.
    lanes: [lanes, 5]: kind, narrow bytes, wide bytes, bytes a lookup, the table's address.
    blocks, rows: [N] and [K, N]. The K rows of a place are read together, so that a state and the next
        cost one miss in memory. Row -1 is padding, and gives zeros.
    out: uint8, K * N rows of `size` bytes.
"""

import numba
import numpy as np

from rlkit_data.loader.kernels.intrinsics import LINE, address_of, byte_at, copy, prefetch, zero
from rlkit_data.loader.kernels.lanes import CONSTANT, PLAIN, SPLIT
from rlkit_data.system.compiling import compiled

Pair = tuple[np.ndarray, np.ndarray]

_AHEAD = 48  # rows; enough to cover a read from main memory


@compiled(nogil=True)
def plain_rows(places: np.ndarray, blocks: np.ndarray, rows: Pair, out: np.ndarray, size: int) -> None:
    """K is 1 or 2, as `out` has room. The two come apart, as stacking costs a tenth of gathering them."""
    # A copy of literal size is a few moves and no call, and two of them that overlap cover a range of sizes.
    if size == 1:
        _copy_rows(places, blocks, rows, out, 1, 1)
    elif 4 <= size <= 8:
        _copy_rows(places, blocks, rows, out, size, 4)
    elif 16 <= size <= 32:
        _copy_rows(places, blocks, rows, out, size, 16)
    elif 32 <= size <= 64:
        _copy_rows(places, blocks, rows, out, size, 32)
    elif 64 <= size <= 128:
        _copy_rows(places, blocks, rows, out, size, 64)
    else:
        _copy_rows(places, blocks, rows, out, size, size)


@compiled(nogil=True)
def plain_runs(
    places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, counts: np.ndarray, out: np.ndarray, size: int
) -> None:
    """For sequences: each of the N is `counts` rows that follow one another, then padding."""
    slot = len(out) // rows.size
    for i in range(len(blocks)):
        if i + 4 < len(blocks):
            prefetch_range(places[blocks[i + 4], 0] + rows[0, i + 4] * size, min(slot, 8 * LINE))
        for k in range(len(rows)):
            target, used = address_of(out) + (k * len(blocks) + i) * slot, counts[i] * size
            copy(target, places[blocks[i], 0] + rows[k, i] * size, used)
            if used < slot:
                zero(target + used, slot - used)


@compiled(nogil=True)
def narrow_rows(
    places: np.ndarray, lanes: np.ndarray, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray, size: int
) -> None:
    count = len(blocks)
    for i in range(count):
        if i + _AHEAD < count:
            address, narrow = places[blocks[i + _AHEAD], 0], places[blocks[i + _AHEAD], 1]
            prefetch_range(address + rows[0, i + _AHEAD] * narrow, min(len(rows) * narrow, 8 * LINE))
        address, narrow, first, last = places[blocks[i]]
        for k in range(len(rows)):
            start = address_of(out) + k * count * size
            if rows[k, i] < 0:
                zero(start + i * size, size)
            else:
                _widen_row(
                    start + i * size, address + rows[k, i] * narrow, lanes[first:last], start + count * size
                )


@compiled(nogil=True)
def codes(places: np.ndarray, blocks: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Rows [N] as they are stored, into [N, at least their bytes]."""
    for i in range(len(rows)):
        if rows[i] >= 0:
            address, size = places[blocks[i], 0], places[blocks[i], 1]
            copy(address_of(out) + i * out.shape[1], address + rows[i] * size, size)


@numba.njit(inline="always")
def prefetch_range(address: int, size: int) -> None:
    line = address & -LINE
    while line < address + size:
        prefetch(line)
        line += LINE


@numba.njit(inline="always")
def _copy_rows(
    places: np.ndarray, blocks: np.ndarray, rows: Pair, out: np.ndarray, size: int, part: int
) -> None:
    (first, second), count = rows, len(blocks)
    paired = len(out) > count * size
    reach = min((1 + paired) * size, 4 * LINE) - 1
    target = address_of(out)
    for i in range(count):
        if i + _AHEAD < count:
            coming = places[np.uint64(blocks[np.uint64(i + _AHEAD)]), 0] + first[np.uint64(i + _AHEAD)] * size
            prefetch(coming)
            if part > 8:  # A fixed number of hints, as a loop's end would be mispredicted.
                prefetch(coming + reach // 2)
                prefetch(coming + reach)
        address = places[np.uint64(blocks[i]), 0]
        _copy_row(target + i * size, address, first[i], size, part)
        if paired:
            _copy_row(target + (count + i) * size, address, second[i], size, part)


@numba.njit(inline="always")
def _copy_row(target: int, address: int, row: int, size: int, part: int) -> None:
    if row < 0:
        zero(target, size)
    else:
        copy(target, address + row * size, part)
        if size > part:
            copy(target + size - part, address + (row + 1) * size - part, part)


@numba.njit(inline="always")
def _widen_row(target: int, source: int, lanes: np.ndarray, end: int) -> None:
    for lane in range(len(lanes)):
        kind, narrow, wide = lanes[lane, 0], lanes[lane, 1], lanes[lane, 2]
        width, table = lanes[lane, 3], lanes[lane, 4]
        if kind == CONSTANT:
            copy(target, table, wide)
        elif kind == PLAIN:
            copy(target, source, wide)
        else:
            count = narrow // 2 if kind == SPLIT else narrow
            _widen(target, source, wide, table, width, count, end)
            if kind == SPLIT:
                for cell in range(count):
                    copy(target + cell * width, source + count + cell, 1)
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
