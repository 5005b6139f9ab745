"""What an episode has shown so far, for policies that read more than the present state."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import FieldSpec
from rlkit_schemas.fields import flatten, nest


class History:
    """The last `length` steps of one episode. `Policy.new_history` gives one of the right length."""

    def __init__(self, length: int) -> None:
        self.recent: deque[dict[str, Any]] = deque(maxlen=length)
        self.steps, self.total_reward = 0, 0.0

    def add(self, state: Any, action: Any, reward: float) -> None:
        """Record a step: the state in which `action` was taken, and the reward that followed."""
        if self.recent.maxlen:
            step = {"states": state, "actions": action, "step": self.steps, "earned": self.total_reward}
            self.recent.append(flatten(deepcopy(step)))  # An environment may reuse its arrays.
        self.steps += 1
        self.total_reward += float(reward)


def with_present(
    histories: Sequence[History], states: Any, actions: FieldSpec, length: int
) -> dict[str, Any]:
    """Each history followed by its row of `states`, as `Dataset.histories` would give them: [B, length, ...].

    `earned` is the sum of the rewards before each step. The present step's action is still zero.
    """
    sizes = {np.shape(rows)[:1] for rows in flatten({"states": states}).values()}
    if sizes != {(len(histories),)}:
        raise UnsuitableError(f"There are {len(histories)} histories. Give one for each state of the batch.")
    present = {
        "states": states,
        "actions": np.zeros((len(histories), *actions.shape), actions.dtype),
        "step": [history.steps for history in histories],
        "earned": [history.total_reward for history in histories],
    }
    batch = {}
    for path, rows in flatten(present).items():
        last = np.asarray(rows)
        batch[path] = np.full((len(last), length, *last.shape[1:]), -(path == "step"), last.dtype)
        batch[path][:, -1] = last
        for values, history in zip(batch[path], histories, strict=True):
            if past := [step[path] for step in history.recent][max(len(history.recent) + 1 - length, 0) :]:
                values[-1 - len(past) : -1] = np.reshape(past, (len(past), *last.shape[1:]))
    return nest(batch)
