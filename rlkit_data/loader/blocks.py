"""Blocks: the runs of whole episodes that a segment is decoded, narrowed and streamed in.

A block's piece of a field holds its steps. Pieces of the fields that have a `next_` form hold one more row
for each final state, after all the steps.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rlkit_data import returns
from rlkit_data.cache import Cache
from rlkit_data.episode import ABSENT_FILL
from rlkit_data.loader.narrowing import SLACK, Lane, Piece, constant, narrow
from rlkit_data.store import irregular
from rlkit_data.store.segment import Segment
from rlkit_data.view import View
from rlkit_schemas import FieldSpec

BLOCK_BYTES = 16 << 20  # Of the widest field. Smaller blocks mix better; each costs a few reads.
_ENTRY_LAYOUT = 2  # Part of the cache key: raise it with any change to narrowing or to `_entry`.


@dataclass(frozen=True)
class Block:
    """Episodes `start` to `stop` of a segment."""

    segment: Segment
    start: int
    stop: int

    @property
    def rows(self) -> tuple[int, int]:
        return int(self.segment.offsets[self.start]), int(self.segment.offsets[self.stop])

    @property
    def final_rows(self) -> tuple[int, int]:
        return int(self.segment.final_offsets[self.start]), int(self.segment.final_offsets[self.stop])

    @property
    def steps(self) -> int:
        return self.rows[1] - self.rows[0]

    def piece(self, path: str, spec: FieldSpec) -> Piece:
        segment = self.segment
        if path not in segment.fields:
            return constant(np.full(spec.shape, ABSENT_FILL.get(path, 0), spec.dtype))
        with_finals = path in segment.final_states or path == "action_masks"
        finals = self.final_rows[1] - self.final_rows[0] if with_finals else 0
        array = segment.fields[path].array
        if (array.dtype, array.shape) != (spec.dtype, (segment.offsets[-1], *spec.shape)):
            raise segment.reader.damage(
                segment.index_file, f"field '{path}' does not have the schema's shape"
            )
        rows = np.empty((self.steps + finals, *spec.shape), spec.dtype)
        segment.reader.rows(array, *self.rows, out=rows[: self.steps])
        if path in segment.final_states:
            rows[self.steps :] = segment.reader.rows(segment.final_states[path], *self.final_rows)
        else:
            rows[self.steps :] = True  # No mask is logged for a final state, so nothing is ruled out.
        return narrow(rows)

    def returns_to_go(self, gamma: float) -> Piece:
        reader, fields = self.segment.reader, self.segment.fields
        steps = [
            reader.rows(fields[name].array, *self.rows) for name in ("rewards", "terminations", "truncations")
        ]
        return narrow(returns.monte_carlo(steps[0], steps[1], steps[2], gamma).astype(np.float32))


class Layout:
    """The blocks of a view's segments, and where each of its episodes lies in them.

    Attributes:
        table: int64 [episodes, 5]: block, row of the first step, length, row of the final state or -1, and
            whether the episode terminated.
    """

    def __init__(self, view: View) -> None:
        self.blocks: list[Block] = []
        self.by_segment: list[range] = []
        tables = {segment: self._add(segment) for segment in view.segments}
        self.table = view.collect(tables.__getitem__).reshape(-1, 5)
        self.block_of, self.lengths = self.table[:, 0], self.table[:, 2]
        self.block_steps = np.array([block.steps for block in self.blocks], int)

    def _add(self, segment: Segment) -> np.ndarray:
        widest = max(field.array.row_bytes for field in segment.fields.values() if field.ends is None)
        offsets, finals, first = segment.offsets, segment.final_offsets, len(self.blocks)
        _, starts, block = np.unique(
            offsets[:-1] * widest // BLOCK_BYTES, return_index=True, return_inverse=True
        )
        bounds = np.append(starts, segment.line.episodes)
        self.blocks += [Block(segment, start, stop) for start, stop in pairwise(bounds.tolist())]
        self.by_segment.append(range(first, len(self.blocks)))
        start, stop = bounds[block], bounds[block + 1]
        final_row = np.where(
            np.diff(finals), offsets[stop] - offsets[start] + finals[:-1] - finals[start], -1
        )
        columns = first + block, offsets[:-1] - offsets[start], np.diff(offsets), final_row
        return np.stack([*columns, segment.table["terminated"]], axis=1, dtype=np.int64)


def cached_pieces(cache: Cache, blocks: list[Block], path: str, spec: FieldSpec) -> list[Piece]:
    """The pieces of all blocks of one segment, mapped from the cache, which is filled first if need be."""
    segment = blocks[0].segment
    if path not in segment.fields:
        return [block.piece(path, spec) for block in blocks]
    arrays = [
        segment.fields[path].array,
        *([segment.final_states[path]] if path in segment.final_states else []),
    ]
    content = [shard.sha256 for array in arrays for shard in array.shards]
    cuts = [(block.rows, block.final_rows) for block in blocks]
    key = f"pieces {_ENTRY_LAYOUT} {content} {spec} {cuts} {path == 'action_masks'}"
    if (entry := cache.get(key)) is None:
        pieces = [block.piece(path, spec) for block in blocks]
        cache.put(key, _entry(pieces))
        if (entry := cache.get(key)) is None:
            return pieces
    return _pieces(entry)


def _entry(pieces: list[Piece]) -> list[bytes | np.ndarray]:
    """The codes of each piece, slack, a header, and its size."""
    header = irregular.encode([(list(map(tuple, piece.recipe)), piece.codes.shape) for piece in pieces])
    return [
        *(piece.codes for piece in pieces if piece.codes.size),
        bytes(SLACK),
        header,
        len(header).to_bytes(8, "little"),
    ]


def _pieces(entry: np.ndarray) -> list[Piece]:
    header_size = int.from_bytes(entry[-8:].tobytes(), "little")
    pieces, at = [], 0
    for lanes, (rows, size) in irregular.decode(entry[-8 - header_size : -8].tobytes()):
        pieces.append(Piece(tuple(map(Lane._make, lanes)), entry[at : at + rows * size].reshape(rows, size)))
        at += rows * size
    return pieces
