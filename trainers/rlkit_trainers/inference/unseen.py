"""State ids that a run has no weights for."""

import logging
from typing import Any

import numpy as np

from rlkit_data.system.wording import some
from rlkit_schemas import Schema

MAX_WARNINGS = 3

logger = logging.getLogger(__name__)


class UnseenIds:
    """Warns of them, a few times. A refusal would end any game that strays from the log."""

    def __init__(self, schema: Schema) -> None:
        self._known = range(*schema.hints.get("state_range", [0]))
        self._told: list[np.ndarray] = []

    def check(self, states: Any) -> None:
        if (
            not self._known
            or len(self._told) == MAX_WARNINGS
            or (ids := np.asarray(states)).dtype.kind not in "iuf"
        ):
            return
        first, last = self._known[0], self._known[-1]
        unseen = ids[np.isfinite(ids) & ((ids < first) | (ids > last) | (ids != np.round(ids)))]
        if len(new := np.setdiff1d(unseen, np.concatenate([unseen[:0], *self._told]))):
            self._told.append(new)
            logger.warning(
                "The run knows the states %s to %s, and not %s. What it gives for those is a guess. "
                "Train on a log that has them.",
                *(first, last, some(new.tolist())),
            )
