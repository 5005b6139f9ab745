"""A reference set, and every statistic that compares runs of rows with it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property

import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_data.system.processes import available_cores
from rlkit_data.system.seeding import derive_key, splitmix
from rlkit_trainers.charts.settings import MAX_REFERENCE_ROWS, MAX_VARIABLES, MAX_WINDOW, Design
from rlkit_trainers.charts.statistics.backends import make_backend
from rlkit_trainers.charts.statistics.classical import Whitening, classical_statistics
from rlkit_trainers.charts.statistics.evidence import Evidence
from rlkit_trainers.config import check_range

_BATCH = 32  # Rows that a thread takes at once from the compiled forest.


class Detector:
    """Computes the statistics of a `Design` against in-control rows [N, d].

    Args:
        workers: threads; by default one for each core. Results do not depend on their number.
    """

    def __init__(
        self, reference: np.ndarray, design: Design | None = None, workers: int | None = None
    ) -> None:
        self.reference, self.design = np.ascontiguousarray(reference, np.float32), design or Design()
        if self.reference.ndim != 2 or not np.isfinite(self.reference).all():
            raise UnsuitableError("The reference must be finite numbers of shape [rows, variables].")
        check_range("The number of reference rows", len(self.reference), 10, MAX_REFERENCE_ROWS)
        check_range("The number of variables", self.reference.shape[1], 1, MAX_VARIABLES)
        self.whitening = Whitening.estimate(self.reference)
        self.workers = 1 if self.design.backend == "cuml" else workers or available_cores()
        if self.design.windows:
            self._backend = make_backend(self.reference, self.design)

    @cached_property
    def evidence(self) -> Evidence:
        """For each kind of fault that one variable can have, a statistic that a learnt policy may weigh."""
        return Evidence.estimate(self.reference, self.whitening)

    def statistic(self, window: np.ndarray, seed: int = 0) -> float:
        """The forest's statistic of one window [w, d]."""
        windows = np.array([window], np.float32)
        if windows.shape[2:] != self.reference.shape[1:] or not np.isfinite(windows).all():
            raise UnsuitableError(f"A window must be finite numbers of shape [w, {self.reference.shape[1]}].")
        check_range("The window's length", len(window), 2, MAX_WINDOW)
        return float(self._backend(windows, np.array([derive_key(seed)]))[0])

    def contrasts(
        self,
        rows: np.ndarray,
        key: np.uint64,
        *,
        skip: int = 0,
        start: int = 0,
        order: np.ndarray | None = None,
        wanted: np.ndarray | None = None,
        advance: Callable[[int], object] | None = None,
    ) -> np.ndarray:
        """The forest's statistic of each window that ends at each row, or NaN where too few rows precede.

        Args:
            rows: [R, T, d], finite; or with `order` [R, T], the rows [N, d] that it picks from.
            key, start: every forest gets its own seed, from `key`, its run, its window, and `start + t`.
            skip: leading rows that serve only as the past of others.
            wanted: [R, windows] bool. The others are left NaN.
            advance: is told each time some rows are done.
        Returns:
            [R, T - skip, windows] float32.
        """
        if rows.shape[-1] != self.reference.shape[1]:
            raise UnsuitableError(f"Rows have {rows.shape[-1]} variables, not {self.reference.shape[1]}.")
        if order is None:
            order = np.arange(rows.shape[0] * rows.shape[1]).reshape(rows.shape[:2])
        pool = rows.reshape(-1, rows.shape[-1]).astype(np.float32, copy=False)
        found = np.full((len(order), order.shape[1] - skip, len(self.design.windows)), np.nan, np.float32)
        total, size = found.shape[0] * found.shape[1], _BATCH if self.design.backend == "compiled" else 1

        def compute(first: int) -> int:
            runs, steps = np.divmod(np.arange(first, min(first + size, total)), found.shape[1])
            for column, window in enumerate(self.design.windows):
                ready = (steps + skip + 1 >= window) & (True if wanted is None else wanted[runs, column])
                run, last = runs[ready], steps[ready] + skip
                states = splitmix(key, ((run << 40) + (start + last << 6) + window).astype(np.uint64))
                picks = order[run[:, None], last[:, None] + np.arange(1 - window, 1)]
                found[run, last - skip, column] = self._backend(pool[picks], states)
            return len(runs)

        with ExitStack() as stack:
            apply: Callable = map
            if self.workers > 1 and total > size:
                threads = ThreadPoolExecutor(self.workers)
                stack.callback(threads.shutdown, cancel_futures=True)  # So that Ctrl-C need not wait for all.
                apply = threads.map
            for done in apply(compute, range(0, total if self.design.windows else 0, size)):
                if advance:
                    advance(done)
        return found

    def statistics(self, rows: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
        """[R, T, K]: all statistics of charts that start afresh on `rows` [R, T, d].

        The `contrasts` may come from longer runs. Those that reach back before the start become NaN.
        """
        return self.join(self.whitening(rows), contrasts, np.zeros(rows.shape[::2]))

    def join(
        self, white: np.ndarray, contrasts: np.ndarray, averages: np.ndarray, age: int = 0
    ) -> np.ndarray:
        """Like `statistics`, for whitened rows that follow `age` others. Updates MEWMA's `averages`."""
        ready = age + np.arange(1, white.shape[1] + 1)[:, None] >= np.array(self.design.windows)
        classical = classical_statistics(np.ascontiguousarray(white), averages, float(self.design.smoothing))
        return np.concatenate([np.where(ready, contrasts, np.nan), classical], axis=2, dtype=np.float32)
