"""The compiled random forests of the real-time-contrasts statistic.

Only the leaf that each reference row reaches matters, so no tree is stored: sets of reference rows travel
down as bitsets while it grows.
"""

from rlkit_trainers.charts.forest.balanced import balanced_statistics
from rlkit_trainers.charts.forest.full import full_statistics
from rlkit_trainers.charts.forest.index import Index, build_index

__all__ = ["Index", "balanced_statistics", "build_index", "full_statistics"]
