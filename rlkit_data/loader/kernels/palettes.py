"""Compiled passes over lanes, which are ranges of cells in every row: find their values, then pack them.

Cells are unsigned integers holding the bits of the true dtype, so -0.0 and each NaN stay themselves. Logs
change little from step to step, so one pass marks where each lane does, and the others read it only there.
"""

import numba
import numpy as np

from rlkit_data.loader.kernels.intrinsics import address_of, copy, differ, store_word
from rlkit_data.system.compiling import compiled

_SLOTS = 2048
_FEW = 4  # Up to this many values, comparing with each is faster than hashing, as it vectorises.


@compiled(nogil=True)
def find_changes(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """[lanes, rows]: whether bytes `bounds[lane]` to `bounds[lane + 1]` differ from the row before's."""
    changes, size = np.ones((len(bounds) - 1, len(rows)), np.bool_), rows.shape[1]
    for r in range(1, len(rows)):
        for lane in range(len(changes)):
            start = address_of(rows) + r * size + bounds[lane]
            changes[lane, r] = differ(start, start - size, bounds[lane + 1] - bounds[lane])
    return changes


@compiled(nogil=True)
def find_values(
    rows: np.ndarray, start: int, stop: int, changes: np.ndarray, mask: np.ndarray, most: int
) -> np.ndarray:
    """The sorted distinct values of `rows[:, start:stop] & mask[0]`; none if there are more than `most`."""
    keep = mask[0]
    values = np.full(max(most, _FEW), rows[0, start] & keep, rows.dtype)
    keys, codes = np.zeros(_SLOTS, rows.dtype), np.full(_SLOTS, -1, np.int16)
    count = 0
    for r in np.flatnonzero(changes):
        lane = rows[r, start:stop]
        if 0 < count <= _FEW and _all_among_four(lane, keep, values):
            continue
        for cell in lane:
            slot = _slot(keys, codes, cell & keep)
            if codes[slot] < 0:
                if count == most:
                    return values[:0]
                keys[slot], codes[slot], values[count] = cell & keep, 0, cell & keep
                count += 1
    return np.sort(values[:count])


@compiled(nogil=True)
def pack(
    rows: np.ndarray,
    start: int,
    stop: int,
    changes: np.ndarray,
    mask: np.ndarray,
    values: np.ndarray,
    bits: int,
    out: np.ndarray,
    at: int,
) -> None:
    """Write each cell's index in `values` to `out[:, at:]`, in `bits` bits, the first cell lowest."""
    keys, codes = np.zeros(_SLOTS, rows.dtype), np.full(_SLOTS, -1, np.int16)
    for code, value in enumerate(values):
        slot = _slot(keys, codes, value)
        keys[slot], codes[slot] = value, code
    cells = stop - start
    words = np.zeros((cells + 7) // 8, np.uint64)
    indices = words.view(np.uint8)
    packed = np.empty(len(indices) + 8, np.uint8)
    for r in range(len(rows)):
        if changes[r]:
            lane = rows[r, start:stop]
            if len(values) <= _FEW:
                _index_among_four(lane, mask[0], values, indices)
            else:
                for i in range(cells):
                    indices[i] = codes[_slot(keys, codes, lane[i] & mask[0])]
            _squeeze(words, bits, packed)
        copy(address_of(out) + r * out.shape[1] + at, address_of(packed), (cells * bits + 7) // 8)


@numba.njit
def _all_among_four(lane: np.ndarray, keep: int, values: np.ndarray) -> bool:
    a, b, c, d = values[0], values[1], values[2], values[3]
    missed = False
    for i in range(len(lane)):  # No early exit, so that it vectorises.
        cell = lane[i] & keep
        missed |= (cell != a) & (cell != b) & (cell != c) & (cell != d)
    return not missed


@numba.njit
def _index_among_four(lane: np.ndarray, keep: int, values: np.ndarray, indices: np.ndarray) -> None:
    last = len(values) - 1
    a, b, c = values[0], values[min(1, last)], values[min(2, last)]
    for i in range(len(lane)):
        cell = lane[i] & keep
        indices[i] = np.uint8(cell > a) + np.uint8(cell > b) + np.uint8(cell > c)


@numba.njit
def _slot(keys: np.ndarray, codes: np.ndarray, value: int) -> int:
    """Where a value is, or belongs, in an open-addressing table."""
    slot = np.int64((np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(53))
    while codes[slot] >= 0 and keys[slot] != value:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot  # type: ignore[return-value]


@numba.njit
def _squeeze(words: np.ndarray, bits: int, packed: np.ndarray) -> None:
    """Close the gaps between the eight one-byte indices of each word: in pairs, in fours, then all."""
    one, width = np.uint64(1), np.uint64(bits)
    pairs = ((one << (width + width)) - one) * np.uint64(0x0001000100010001)
    fours = ((one << np.uint64(4 * bits)) - one) * np.uint64(0x0000000100000001)
    for i in range(len(words)):
        word = words[i]
        if bits < 8:
            word = (word | word >> np.uint64(8 - bits)) & pairs
            word = (word | word >> np.uint64(16 - 2 * bits)) & fours
            word = word | word >> np.uint64(32 - 4 * bits)
        store_word(address_of(packed) + i * bits, word)  # What spills over is overwritten by the next.
