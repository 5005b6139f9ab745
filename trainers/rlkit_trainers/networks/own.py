"""A network that the user's own function builds, held to what the algorithms expect of it."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import nn

from rlkit_data.errors import SettingError
from rlkit_schemas import Box, Schema
from rlkit_schemas.fields import nest
from rlkit_trainers.algorithm import States
from rlkit_trainers.networks.actions import any_actions
from rlkit_trainers.networks.states import check_shapes, unstack

TRIAL_ROWS = 2
ID_TYPES = ("int32", "int64", "uint32", "uint64")


class OwnNetwork(nn.Module):
    """From states to [B, A]: a number for each action, or for each dimension of a continuous one.

    The user's module gets the states with the values that were logged: as int64 where they are stored as
    integers of 32 bits or more, which may be ids, and else as float32. With a history, it gets stacks.
    """

    def __init__(self, make: Callable[[Schema], nn.Module], schema: Schema) -> None:
        super().__init__()
        specs = {path: schema.fields[path] for path in sorted(schema.paths("states"))}
        self._shapes = {path: spec.shape for path, spec in specs.items()}
        self._types = {p: torch.int64 if s.dtype in ID_TYPES else torch.float32 for p, s in specs.items()}
        self._frames, actions = 1 + schema.hints.get("history", 0), any_actions(schema)
        self._count, self._continuous = actions.count, isinstance(schema.action_space, Box)
        self._outputs = {(actions.count,), actions.shape} if self._continuous else {(actions.count,)}
        self.module = make(schema)
        if not isinstance(self.module, nn.Module):
            raise SettingError(
                f"network(schema) gave a {type(self.module).__name__}. Return a torch.nn.Module."
            )
        self._try_out(schema.hints.get("state_range", [0])[0])
        if not any(weights.requires_grad for weights in self.parameters()):
            raise SettingError(
                "Your network has no weights to learn. Keep its layers as attributes, unfrozen."
            )

    @property
    def summary(self) -> str:
        layers = Counter(
            type(part).__name__ for part in self.module.modules() if not any(True for _ in part.children())
        )
        weights = sum(weights.numel() for weights in self.parameters())
        return f"{', '.join(f'{count} {name}' for name, count in layers.items())}; {weights:,} weights"

    def forward(self, states: States) -> torch.Tensor:
        inputs = self._inputs(states)
        rows, outputs = next(iter(inputs.values())).shape[0], self.module(nest(inputs)["states"])
        is_tensor = isinstance(outputs, torch.Tensor)
        if not is_tensor or outputs.shape[1:] not in self._outputs or outputs.shape[:1] != (rows,):
            gave = f"the shape {list(outputs.shape)}" if is_tensor else f"a {type(outputs).__name__}"
            each = "dimension of the action" if self._continuous else "action"
            raise SettingError(
                f"Your network gave {gave} for {rows} states. "
                f"Make it give a tensor {[rows, self._count]}: one output for each {each}."
            )
        return outputs.reshape(rows, self._count).float()

    def _inputs(self, states: States) -> dict[str, torch.Tensor]:
        frames = [check_shapes(frame, self._shapes) for frame in unstack(states, self._shapes, self._frames)]
        if self._frames == 1:  # A copy, as the module may scale its input in place.
            return {path: frames[0][path].to(kind, copy=True) for path, kind in self._types.items()}
        return {
            path: torch.stack([f[path] for f in frames], dim=1).to(kind) for path, kind in self._types.items()
        }

    def _try_out(self, value: int) -> None:
        """Fails before anything is written, and gives lazy layers their shapes."""
        device = next((weights.device for weights in self.parameters()), None)
        states = nest(
            {p: torch.full((TRIAL_ROWS, *shape), value, device=device) for p, shape in self._shapes.items()}
        )
        try:
            with torch.no_grad():
                self.eval()(states["states"])
        except SettingError:
            raise
        except Exception as error:
            given = self._inputs(states["states"]).items()
            shown = ", ".join(f"{path} {list(part.shape)} of {part.dtype}" for path, part in given)
            raise SettingError(
                f"Your network fails on a batch of {shown}: {type(error).__name__}: {error}\n"
                "Build it for the shapes in `schema.fields`."
            ) from error
        self.train()


def check_unshared(algorithm: nn.Module) -> None:
    """An actor, its critics and their targets must not be one and the same module."""
    copies = [list(part.parameters()) for part in algorithm.modules() if isinstance(part, OwnNetwork)]
    if len(copies) > 1 and set(copies[0]) == set(copies[1]):
        raise SettingError(
            "This algorithm needs several networks, but network(schema) gave the same one twice. "
            "Build a new module at each call."
        )
