"""Actions as networks see them: discrete ones as indices from 0, continuous ones standardised."""

import math

import torch
from torch import nn

from rlkit_data.episode.actions import require_array_actions
from rlkit_data.episode.choices import Choices
from rlkit_data.errors import UnsuitableError
from rlkit_schemas import ActionSpace, Box, DictSpace, Discrete, Schema
from rlkit_schemas.spaces import spaces_by_path
from rlkit_trainers.networks.standardiser import Standardiser

MAX_CHOICES = 100_000


class DiscreteActions:
    """The numbering of `Choices`, for tensors on any device."""

    def __init__(self, schema: Schema) -> None:
        space = schema.action_space
        require_array_actions(space, "this network")
        if isinstance(space, (Box, DictSpace)):  # An export by torch 2.5 cannot trace a union.
            raise UnsuitableError(
                "field 'actions' is continuous, but this algorithm needs discrete actions. "
                "Train bc or world-model, or teach sac or ppo, which take continuous ones."
            )
        choices = Choices(space)
        self.start, self.radices, self.count = choices.start, choices.radices, choices.count
        self.shape = schema.fields["actions"].shape
        if self.count > MAX_CHOICES:
            raise UnsuitableError(
                f"field 'actions' has {self.count} choices, and at most {MAX_CHOICES} can be learnt. "
                "Number the actions densely, or store them as floats."
            )
        masks = schema.fields.get("action_masks")
        if masks is not None and masks.shape != (self.count,):
            raise UnsuitableError(
                f"field 'action_masks' is {masks}, but there are {self.count} actions. Store one each."
            )

    def indices(self, actions: torch.Tensor) -> torch.Tensor:
        """[...] from actions [..., *shape]. A hidden action gets a valid index, to be ignored."""
        digits = actions.long().reshape(*actions.shape[: actions.ndim - len(self.shape)], len(self.radices))
        return ((digits - self.start) * digits.new_tensor(self._strides())).sum(-1).clamp(0, self.count - 1)

    def actions(self, indices: torch.Tensor) -> torch.Tensor:
        """The inverse of `indices`."""
        digits = indices[..., None] // indices.new_tensor(self._strides()) % indices.new_tensor(self.radices)
        return digits.reshape(indices.shape + self.shape) + self.start

    def features(self, actions: torch.Tensor) -> torch.Tensor:
        """[B, count], one-hot."""
        return nn.functional.one_hot(self.indices(actions), self.count).float()

    def check(self, actions: torch.Tensor) -> None:
        """Raise `UnsuitableError` unless these are a batch of existing actions."""
        _check_shape(actions, self.shape)
        wrong = self.actions(self.indices(actions)) != actions
        if wrong.any():
            raise UnsuitableError(f"actions holds {actions[wrong][0].item()}, not one of those learnt.")

    def _strides(self) -> list[int]:
        return [math.prod(self.radices[axis + 1 :]) for axis in range(len(self.radices))]


class ContinuousActions(Standardiser):
    """Standardises actions of `count` numbers each, and keeps those that it gives back in bounds."""

    bounds: torch.Tensor

    def __init__(self, schema: Schema, space: Box) -> None:
        self.shape = schema.fields["actions"].shape
        self.count = math.prod(self.shape)
        super().__init__(self.count)
        bounds = [torch.tensor(space.low or [-math.inf]), torch.tensor(space.high or [math.inf])]
        self.register_buffer("bounds", torch.stack([bound.expand(self.count) for bound in bounds]))

    def measure(self, actions: torch.Tensor) -> None:
        self.measure_rows(actions.float().reshape(-1, self.count))

    def features(self, actions: torch.Tensor) -> torch.Tensor:
        """[B, count], standardised."""
        return self.normalise(actions.float().reshape(-1, self.count))

    def actions(self, features: torch.Tensor) -> torch.Tensor:
        """The inverse of `features`."""
        return self.restore(features).clamp(*self.bounds).reshape(-1, *self.shape)

    def check(self, actions: torch.Tensor) -> None:
        _check_shape(actions, self.shape)


def _check_shape(actions: torch.Tensor, shape: tuple[int, ...]) -> None:
    if actions.shape[1:] != shape:
        raise UnsuitableError(f"actions has shape {list(actions.shape)}, not {[len(actions), *shape]}.")


def any_actions(schema: Schema) -> DiscreteActions | ContinuousActions:
    space = schema.action_space
    return ContinuousActions(schema, space) if isinstance(space, Box) else DiscreteActions(schema)


def mask_logits(logits: torch.Tensor, action_masks: torch.Tensor | None) -> torch.Tensor:
    """Logits under which an illegal action has no probability. They stay finite, so no loss turns NaN."""
    lowest = torch.finfo(logits.dtype).min / 4
    return logits if action_masks is None else logits.masked_fill(~action_masks, lowest)


def check_actions(learnt: ActionSpace, source: str, offered: ActionSpace) -> None:
    """Raise `UnsuitableError` if `source` has actions of another kind or number than those learnt."""
    ours, theirs = spaces_by_path(learnt), spaces_by_path(offered)
    if ours.keys() != theirs.keys() or not all(_fits(ours[path], theirs[path]) for path in ours):
        raise UnsuitableError(
            f"{source} does not suit this run: its actions are {offered}, and the run's {learnt}."
        )


def _fits(learnt: ActionSpace, offered: ActionSpace) -> bool:
    if not (isinstance(learnt, Discrete) and isinstance(offered, Discrete)):
        return type(learnt) is type(offered)
    ours, theirs = (set(range(space.start, space.start + space.n)) for space in (learnt, offered))
    # A space that was inferred from a log lacks the actions that the log never took.
    return ours == theirs or (learnt.inferred and ours < theirs) or (offered.inferred and theirs < ours)
