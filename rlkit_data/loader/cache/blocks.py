"""Blocks: the runs of whole episodes that a segment is decoded, narrowed and streamed in.

A block's piece of a field holds its steps. Pieces of the fields that have a `next_` form hold one more row
for each final state, after all the steps.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rlkit_data import returns
from rlkit_data.episode import ABSENT_FILL
from rlkit_data.loader.cache.narrowing import Piece, constant, narrow
from rlkit_data.store.segment import Segment
from rlkit_data.store.view import View
from rlkit_schemas import FieldSpec

BLOCK_BYTES = 16 << 20  # Of the widest field. Smaller blocks mix better; each costs a few reads.
RETURNS_TO_GO = "returns_to_go"
WIDE_REWARDS = "%rewards"  # In the one dtype that `n_step` sums in. No field's path can be this.
DERIVED = {RETURNS_TO_GO: FieldSpec("float32"), WIDE_REWARDS: FieldSpec("float64")}
"""The pieces that are worked out rather than stored."""

_DERIVED_FROM = {RETURNS_TO_GO: ("rewards", "terminations", "truncations"), WIDE_REWARDS: ("rewards",)}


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

    def ends_early(self, flags: Piece) -> bool:
        """Whether any of these end flags is set before the last step of an episode."""
        lasts = self.segment.offsets[self.start + 1 : self.stop + 1] - self.rows[0] - 1
        return bool(np.count_nonzero(flags.codes) > np.count_nonzero(flags.codes[lasts]))

    def identity(self, path: str, spec: FieldSpec, gamma: float) -> str:
        """All that `piece` depends on, so that views, revisions and overlays share what is cached."""
        segment, names = self.segment, _DERIVED_FROM.get(path, (path,))
        arrays = [segment.fields[name].array for name in names if name in segment.fields]
        arrays += [segment.final_states[path]] if path in segment.final_states else []
        content = [shard.sha256 for array in arrays for shard in array.shards]
        return f"{path} {spec} {content} {self.rows} {self.final_rows} {path == RETURNS_TO_GO and gamma}"

    def piece(self, path: str, spec: FieldSpec, gamma: float) -> Piece:
        segment = self.segment
        if path in DERIVED:
            values, *ends = (
                segment.reader.rows(segment.fields[name].array, *self.rows) for name in _DERIVED_FROM[path]
            )
            if path == RETURNS_TO_GO:
                values = returns.monte_carlo(values, ends[0], ends[1], gamma)
            return narrow(values.astype(spec.dtype))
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
