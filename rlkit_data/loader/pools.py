"""Pools: the columns that batches are gathered from.

Data that fits the cache is one pool, mapped from it. Larger data streams: each window of the epoch gets a
pool of its own blocks, decoded into memory while the window before it is served.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from rlkit_data.cache import Cache
from rlkit_data.loader.blocks import Layout, cached_pieces
from rlkit_data.loader.column import Column
from rlkit_data.loader.narrowing import Piece
from rlkit_data.progress import progress_bar
from rlkit_schemas import FieldSpec

Pool = Mapping[str, Column]
T = TypeVar("T")

RETURNS_TO_GO = "returns_to_go"
_CACHE_SHARE = 0.75  # The size is an estimate, and other views and fetched files need room too.
_ORDER_BYTES = 8  # An epoch's order holds this much for each item of a window...
_MOST_STEPS = 1 << 27  # ...so beyond this many steps even data that fits has to stream.
_FILL_THREADS = 8


class Pools:
    def __init__(self, layout: Layout, specs: Mapping[str, FieldSpec], gamma: float) -> None:
        self._layout, self._specs, self._gamma = layout, specs, gamma
        self._cache = Cache()
        self._whole: Pool | None = None

    def __reduce__(self) -> tuple[type["Pools"], tuple[object, ...]]:
        return Pools, (self._layout, self._specs, self._gamma)  # Addresses mean nothing elsewhere.

    def window_steps(self, shuffle_bytes: int) -> int | None:
        """How many steps to decode at a time, or None if all of them fit the cache."""
        blocks, steps = self._layout.blocks, int(self._layout.block_steps.sum())

        def fits(step_bytes: float) -> bool:
            return steps * step_bytes <= _CACHE_SHARE * self._cache.cap and steps <= _MOST_STEPS

        if fits(sum(np.empty(spec.shape, spec.dtype).nbytes for spec in self._specs.values())):
            return None
        sample = sorted({0, len(blocks) // 3, 2 * len(blocks) // 3, len(blocks) - 1})
        size = sum(piece.codes.nbytes for block in sample for piece in self._decode(block).values())
        step_bytes = size / self._layout.block_steps[sample].sum()
        return None if fits(step_bytes) else max(1, int(shuffle_bytes / (step_bytes + _ORDER_BYTES)))

    def whole(self) -> Pool:
        if self._whole is None:
            self._whole = self._pool(self._fill())
        return self._whole

    def stream(
        self, windows: Iterable[tuple[T, list[int]]], executor: Executor | None
    ) -> Iterator[tuple[T, Pool]]:
        """The pool of each window's blocks. An executor decodes one window ahead."""
        waiting: list[tuple[T, Callable[[], Pool]]] = []
        for window, blocks in windows:
            waiting.append((window, self._start(blocks, executor)))
            if len(waiting) > (executor is not None):
                yield waiting[0][0], waiting.pop(0)[1]()
        for window, finish in waiting:
            yield window, finish()

    def _start(self, blocks: list[int], executor: Executor | None) -> Callable[[], Pool]:
        is_whole = len(blocks) == len(self._layout.blocks)  # Too large for a small cache, yet one window.
        if is_whole and self._whole is not None:
            return self.whole
        decoded = (executor.map if executor else map)(self._decode, blocks)

        def finish() -> Pool:
            pool = self._pool(dict(zip(blocks, decoded, strict=True)))
            if is_whole:
                self._whole = pool
            return pool

        return finish

    def _decode(self, number: int) -> dict[str, Piece]:
        block = self._layout.blocks[number]
        return {
            path: block.returns_to_go(self._gamma) if path == RETURNS_TO_GO else block.piece(path, spec)
            for path, spec in self._specs.items()
        }

    def _fill(self) -> dict[int, dict[str, Piece]]:
        segments = self._layout.by_segment
        # Processes that start together begin at different segments, and then find each other's entries.
        first = hash(str(os.getpid())) % len(segments)
        pieces: dict[int, dict[str, Piece]] = {}
        executor = ThreadPoolExecutor(min(_FILL_THREADS, os.cpu_count() or 1))
        try:
            with progress_bar(len(segments), "filling the cache", " segments") as bar:
                for part in executor.map(self._cached, segments[first:] + segments[:first]):
                    pieces |= part
                    bar.update()
        finally:
            executor.shutdown(cancel_futures=True)
        return pieces

    def _cached(self, numbers: Sequence[int]) -> dict[int, dict[str, Piece]]:
        blocks = [self._layout.blocks[number] for number in numbers]
        by_path = {
            path: [block.returns_to_go(self._gamma) for block in blocks]
            if path == RETURNS_TO_GO
            else cached_pieces(self._cache, blocks, path, spec)
            for path, spec in self._specs.items()
        }
        return {number: {path: by_path[path][i] for path in by_path} for i, number in enumerate(numbers)}

    def _pool(self, pieces: Mapping[int, Mapping[str, Piece]]) -> Pool:
        count = len(self._layout.blocks)
        return {
            path: Column(spec, {block: part[path] for block, part in pieces.items()}, count)
            for path, spec in self._specs.items()
        }
