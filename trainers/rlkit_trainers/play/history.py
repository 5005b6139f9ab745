"""What an episode has shown so far, for policies that read more than the present state."""

from collections import deque
from collections.abc import Callable, Sequence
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


def each_part(function: Callable[..., Any], *states: Any) -> Any:
    """`function` of the arrays of `states`, or if those are dicts, of each entry's."""
    parts = [flatten({"states": given}) for given in states]
    return nest({path: function(*(part[path] for part in parts)) for path in parts[0]})["states"]


def stack_episode(states: Any, history: int) -> Any:
    """[T, 1 + history, ...] from an episode's states [T, ...]. Without history, those themselves."""
    back = np.arange(-history, 1) if history else 0
    return each_part(lambda rows: rows[np.add.outer(np.arange(len(rows)), back).clip(min=0)], states)


def stack_histories(histories: Sequence[History], states: Any, history: int) -> Any:
    """[B, 1 + history, ...]: each row of `states` after the latest states of its episode."""
    _check_count(histories, states)
    stacks = {}
    for path, rows in flatten({"states": states}).items():
        stacks[path] = np.repeat(np.asarray(rows)[:, None], 1 + history, axis=1)
        for stack, episode in zip(stacks[path], histories, strict=True):
            if past := [step.get(path) for step in episode.recent][-history:]:
                stack[:-1] = _padded(path, np.array(past)[None], stack.shape[1:], history)[0]
    return nest(stacks)["states"]


def stack_previous(previous_states: Any, states: Any, history: int) -> Any:
    """[B, 1 + history, ...], from the states before: one each [B, ...], or k, oldest first [B, k, ...]."""
    before, stacks = flatten({"states": previous_states}), {}
    for path, rows in flatten({"states": states}).items():
        present, past = np.asarray(rows), np.asarray(before.get(path))
        if present.ndim == 0 or past.shape[:1] != present.shape[:1]:
            raise UnsuitableError(
                f"previous_states has the shape {list(past.shape)}, and {path} {list(present.shape)}. "
                "Give both with the same leading batch axis."
            )
        past = past[:, None] if past.ndim == present.ndim else past
        past = past if past.shape[1] else present[:, None]
        stacks[path] = np.hstack([_padded(path, past, present.shape[1:], history), present[:, None]])
    return nest(stacks)["states"]


def _padded(path: str, past: np.ndarray, shape: tuple[int, ...], history: int) -> np.ndarray:
    """The last `history` of `past` [B, k, *shape], with its oldest repeated if it has fewer."""
    if past.shape[2:] != shape:
        raise UnsuitableError(
            f"The earlier {path} have the shape {list(past.shape[2:])}, but the present ones {list(shape)}. "
            "Give states of one kind."
        )
    return past[:, np.arange(past.shape[1] - history, past.shape[1]).clip(min=0)]


def _check_count(histories: Sequence[History], states: Any) -> None:
    if {np.shape(rows)[:1] for rows in flatten({"states": states}).values()} != {(len(histories),)}:
        raise UnsuitableError(f"There are {len(histories)} histories. Give one for each state of the batch.")


def with_present(
    histories: Sequence[History], states: Any, actions: FieldSpec, length: int
) -> dict[str, Any]:
    """Each history followed by its row of `states`, as `Dataset.histories` would give them: [B, length, ...].

    `earned` is the sum of the rewards before each step. The present step's action is still zero.
    """
    _check_count(histories, states)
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
