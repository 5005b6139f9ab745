"""In-control run lengths of any chart at any limit, from one long stream whose forests are grown once.

A chart may start afresh every STRIDE rows of the stream, and is followed from there for MEMORY + STRIDE rows:
a *piece*. After MEMORY rows it has forgotten when it started, so a longer run goes on through the last STRIDE
rows of each later piece. The stream is a ring, so no run is censored. Each run starts after the alarm of the
one before, so runs share no row and are independent.
"""

import bisect
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rlkit_data.progress import progress_bar
from rlkit_trainers.charts.settings import MAX_WINDOW
from rlkit_trainers.charts.statistics.detector import Detector

MEMORY, STRIDE = 96, 32
LEAD = 50  # In-control rows before a steady-state fault.
MAX_STREAM = 4_000_000  # rows
_CELLS = 1 << 21  # Values that are gathered at once.


def stream_length(runs: int, arl0: float) -> int:
    """The rows that hold about so many runs."""
    return STRIDE * math.ceil(runs * (arl0 / STRIDE + 0.5))


@dataclass(frozen=True)
class Stream:
    """The in-control rows `pool[order]`, and the forest's `contrasts` [L, windows] at each."""

    pool: np.ndarray
    order: np.ndarray
    contrasts: np.ndarray

    @classmethod
    def watch(
        cls, detector: Detector, pool: np.ndarray, order: np.ndarray, key: np.uint64, label: str
    ) -> Self:
        ring = order.take(np.arange(-MAX_WINDOW, len(order)), mode="wrap")[None]
        with progress_bar(len(order), label, "row") as bar:
            return cls(
                pool, order, detector.contrasts(pool, key, skip=MAX_WINDOW, order=ring, advance=bar.update)[0]
            )

    @property
    def pieces(self) -> np.ndarray:
        """[P, MEMORY + STRIDE], the places in the stream of each piece's rows."""
        return (np.arange(0, len(self.order), STRIDE)[:, None] + np.arange(MEMORY + STRIDE)) % len(self.order)

    def statistics(self, detector: Detector) -> np.ndarray:
        """[P, MEMORY + STRIDE, K]."""
        white = detector.whitening(self.pool)
        return np.concatenate(
            [
                detector.join(
                    white[self.order[part]], self.contrasts[part], np.zeros((len(part), white.shape[1]))
                )
                for part in self._parts()
            ]
        )

    def evidence(self, detector: Detector) -> np.ndarray:
        """[P, MEMORY + STRIDE, kinds of fault]."""
        return np.concatenate([detector.evidence.of(self.pool[self.order[part]]) for part in self._parts()])

    def _parts(self) -> list[np.ndarray]:
        pieces = self.pieces
        return np.array_split(pieces, min(len(pieces), math.ceil(pieces.size * self.pool.shape[1] / _CELLS)))


def run_lengths(scores: np.ndarray, limit: float) -> np.ndarray:
    """The lengths of runs that follow one another round the ring. With no alarm in it, one that is infinite.

    Args:
        scores: [P, MEMORY + STRIDE], of each piece. A chart alarms where they exceed `limit`.
    """
    alarms, starts = scores > limit, np.arange(len(scores)) * STRIDE
    settled = np.flatnonzero(alarms[:, MEMORY:])  # Places in the stream, less MEMORY.
    laps = np.append(settled, settled[0] + len(scores) * STRIDE if len(settled) else np.inf)
    late = laps[np.searchsorted(settled, starts)] + MEMORY - starts
    lengths = 1 + np.where(alarms.any(axis=1), alarms.argmax(axis=1), late)
    found, piece = [], 0.0
    while piece < len(lengths):
        found.append(lengths[int(piece)])
        piece += np.ceil(found[-1] / STRIDE)
    return np.array(found)


def steady_lead(arl0: float) -> int:
    """After how many rows without an alarm a chart counts as running."""
    return min(LEAD, round(arl0 / 2))


def mean_length(lengths: np.ndarray, lead: int = 0) -> float:
    """Of the runs that outlast `lead` rows, counted from there."""
    return float((lengths[lengths > lead] - lead).mean()) if (lengths > lead).any() else 0


def find_limit(scores: np.ndarray, arl0: float, floor: float = -np.inf, lead: int = 0) -> float:
    """The lowest limit from `floor` up at which the `mean_length` of `run_lengths` reaches `arl0`."""
    levels = np.unique(scores[scores > floor]).astype(float)
    if not len(levels):
        return floor
    between = np.append((levels[:-1] + levels[1:]) / 2, levels[-1] + 1e-4 * abs(levels[-1]) + 1e-6)
    limits = np.append(floor, between)
    place = bisect.bisect_left(limits, arl0, key=lambda limit: mean_length(run_lengths(scores, limit), lead))
    return float(limits[place])


@dataclass(frozen=True)
class Limits:
    """For each statistic, its control limit CL and its in-control standard deviation s."""

    limits: np.ndarray
    spreads: np.ndarray

    @classmethod
    def find(cls, statistics: np.ndarray, arl0: float | np.ndarray) -> Self:
        """Those at which each statistic of a stream's pieces has `arl0`, or `arl0[k]`, on its own."""
        targets = np.broadcast_to(arl0, statistics.shape[2])
        limits = [find_limit(np.ascontiguousarray(statistics[..., k]), arl) for k, arl in enumerate(targets)]
        spreads = statistics[:, MEMORY:].std(axis=(0, 1), dtype=float)
        return cls(np.array(limits), np.maximum(spreads, 1e-8))

    def excess(self, statistics: np.ndarray) -> np.ndarray:
        """(p - CL) / s, which is minus the distance to the limit; -inf where there is no statistic yet."""
        excess = (statistics - self.limits.astype(np.float32)) / self.spreads.astype(np.float32)
        return np.where(np.isnan(excess), -np.inf, excess)
