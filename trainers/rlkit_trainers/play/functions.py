"""Any function from a batch of states to actions, as a player."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from rlkit_data.errors import UnsuitableError
from rlkit_data.recording.steps import stack
from rlkit_trainers.play.episodes import Play, Player, choices_in, masks_in


def function_player(function: Callable[..., Any]) -> Player:
    """`function` gets NumPy states [B, ...], and `action_masks` [B, A] too if it has such a parameter."""
    takes_masks = False
    with suppress(ValueError):  # Some built-in functions have no signature.
        takes_masks = "action_masks" in inspect.signature(function).parameters

    def choose(plays: Sequence[Play]) -> Sequence[Any]:
        masks = masks_in(plays)
        given = function(
            stack([play.state for play in plays]), **({"action_masks": masks} if takes_masks else {})
        )
        actions = _checked(given, len(plays), plays[0].env.action_space)
        if masks is not None:
            legal = masks[np.arange(len(plays)), choices_in(plays[0].env.action_space).indices(actions)]
            if not legal.all():
                raise UnsuitableError(
                    f"Your function chose {actions[legal.argmin()]}, which the environment's mask rules out. "
                    "Give it a parameter `action_masks`, and choose among the legal actions."
                )
        return list(actions)

    return choose


def _checked(given: Any, count: int, space: gymnasium.Space) -> np.ndarray:
    """[count, ...] of the space's type. Continuous ones may leave its bounds, as environments clip them."""
    actions = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    shape = (count, *(space.shape or ()))
    if actions.shape == (count,) and shape == (count, 1):
        actions = actions[:, None]
    if actions.shape != shape or actions.dtype.kind not in "biuf":
        gave = (
            f"the shape {list(actions.shape)}"
            if actions.dtype.kind in "biuf"
            else f"a {type(given).__name__}"
        )
        raise UnsuitableError(
            f"Your function gave {gave} for a batch of {count} states. "
            f"Return an array {list(shape)}: one action of {space} for each."
        )
    for action in actions:
        exists = np.isfinite(action).all() and (
            isinstance(space, gymnasium.spaces.Box)
            or (np.array_equal(whole := action.astype(space.dtype), action) and whole in space)
        )
        if not exists:
            raise UnsuitableError(f"Your function chose {action}. Return actions of {space}.")
    return actions.astype(space.dtype)
