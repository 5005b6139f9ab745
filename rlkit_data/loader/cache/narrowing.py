"""Narrowing: storing rows in fewer bytes without loss, in a form that widens at the speed of memory.

A row is cut into lanes: its channels, or runs of cells if it has none. Each lane is stored in one of four
ways. Widening only copies bytes that were in the data, so it is bit-exact for every dtype.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rlkit_data.loader.buffers import aligned_bytes
from rlkit_data.loader.kernels import palettes
from rlkit_data.loader.kernels.lanes import CONSTANT, PALETTE, PLAIN, SLACK, SPLIT

_RUN_CELLS = 128
_LEAST_CHANNEL_CELLS = 32
_LEAST_ROW_BYTES = 16  # Narrower rows would save no cache line.
_LEAST_LOOKUP_BYTES = 4  # A lookup that yields less is slower than copying.


class Lane(NamedTuple):
    kind: int
    cells: int
    itemsize: int
    bits: int = 0
    values: bytes = b""

    @property
    def wide_bytes(self) -> int:
        return self.cells * self.itemsize

    @property
    def narrow_bytes(self) -> int:
        return (self.wide_bytes, 0, -(-self.cells * self.bits // 8), 2 * self.cells)[self.kind]

    @property
    def lookup_bytes(self) -> int:
        """How many bytes of the row one byte of indices stands for."""
        return self.itemsize * 8 // self.bits if self.bits else 0


Recipe = tuple[Lane, ...]


@dataclass(frozen=True, eq=False)
class Piece:
    """Narrowed rows, as uint8 [rows, narrow bytes], and how to widen them."""

    recipe: Recipe
    codes: np.ndarray


def narrow(rows: np.ndarray) -> Piece:
    """`rows` is C-contiguous. If narrowing would not save a quarter, the piece is a view of it."""
    itemsize = rows.itemsize
    plain = Piece((Lane(PLAIN, rows[0].size, itemsize),), rows.reshape(len(rows), -1).view(np.uint8))
    if rows[0].nbytes < _LEAST_ROW_BYTES or itemsize > 8:
        return plain
    cells = plain.codes.view(f"u{itemsize}")
    bounds = _bounds(rows.shape[1:])
    changes = palettes.find_changes(plain.codes, np.array(bounds) * itemsize)
    spans = list(zip(bounds, bounds[1:], changes, strict=False))
    lanes = [_choose(cells, *span, integers=rows.dtype.kind in "iu") for span in spans]
    size = sum(lane.narrow_bytes for lane in lanes)
    if size > 0.75 * rows[0].nbytes:
        return plain
    codes, at = np.empty(len(rows) * size + SLACK, np.uint8)[:-SLACK].reshape(len(rows), size), 0
    for lane, (start, stop, changed) in zip(lanes, spans, strict=True):
        if lane.kind == PLAIN:
            codes[:, at : at + lane.narrow_bytes] = plain.codes[:, start * itemsize : stop * itemsize]
        elif lane.kind != CONSTANT:
            mask, values = _mask(cells.dtype, lane.kind), np.frombuffer(lane.values, cells.dtype)
            palettes.pack(cells, start, stop, changed, mask, values, lane.bits, codes, at)
        if lane.kind == SPLIT:
            codes[:, at + lane.cells : at + 2 * lane.cells] = cells[:, start:stop].astype(np.uint8)
        at += lane.narrow_bytes
    return Piece(tuple(lanes), codes)


def constant(row: np.ndarray) -> Piece:
    """Any number of copies of one row."""
    return Piece((Lane(CONSTANT, row.size, row.itemsize, values=row.tobytes()),), np.zeros((1, 0), np.uint8))


@lru_cache(1024)
def lookup_table(values: bytes, itemsize: int, bits: int) -> np.ndarray:
    """What a lane widens from. With `bits`, the cells that each of the 256 index bytes stands for."""
    if not bits:
        return np.frombuffer(values, np.uint8)
    palette = np.frombuffer(values.ljust(itemsize << bits, b"\0"), np.uint8).reshape(-1, itemsize)
    indices = (np.arange(256)[:, None] >> np.arange(0, 8, bits)) & ((1 << bits) - 1)
    table = aligned_bytes(indices.size * itemsize)
    table[:] = palette[indices].ravel()
    return table


def _bounds(shape: tuple[int, ...]) -> list[int]:
    """The cell at which each lane starts, and the end of the last."""
    cells, channel = math.prod(shape), math.prod(shape[1:])
    width = channel if channel >= _LEAST_CHANNEL_CELLS else _RUN_CELLS
    return [*range(0, cells, width), cells]


def _choose(cells: np.ndarray, start: int, stop: int, changed: np.ndarray, integers: bool) -> Lane:
    count, itemsize = stop - start, cells.itemsize
    if not changed[1:].any():
        return Lane(CONSTANT, count, itemsize, values=cells[0, start:stop].tobytes())
    widths = [bits for bits in (1, 2, 4, 8) if itemsize * 8 // bits >= _LEAST_LOOKUP_BYTES]
    values = palettes.find_values(cells, start, stop, changed, _mask(cells.dtype, PALETTE), 1 << widths[-1])
    if len(values):
        bits = next(bits for bits in widths if len(values) <= 1 << bits)
        return Lane(PALETTE, count, itemsize, bits, values.tobytes())
    if integers and itemsize >= _LEAST_LOOKUP_BYTES:
        values = palettes.find_values(cells, start, stop, changed, _mask(cells.dtype, SPLIT), 256)
        if len(values):
            return Lane(SPLIT, count, itemsize, 8, values.tobytes())
    return Lane(PLAIN, count, itemsize)


@lru_cache
def _mask(dtype: np.dtype, kind: int) -> np.ndarray:
    """The bits of a cell that are looked up. An array, so that it reaches the kernel in the cells' dtype."""
    return ~np.array([0xFF if kind == SPLIT else 0], dtype)
