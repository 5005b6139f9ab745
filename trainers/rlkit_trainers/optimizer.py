"""One gradient step: averaged over processes, checked, clipped and scheduled."""

from collections.abc import Iterable

import torch

from rlkit_data.errors import DivergenceError
from rlkit_trainers import distributed
from rlkit_trainers.algorithm import Resumable
from rlkit_trainers.config import Config

MAX_GRADIENT_NORM = 1.0


def follow(target: torch.nn.Module, online: torch.nn.Module, rate: float) -> None:
    """Move a target network's weights towards those of the network that is trained."""
    for behind, ahead in zip(target.parameters(), online.parameters(), strict=True):
        behind.detach().lerp_(ahead.detach(), rate)


class Optimizer(Resumable):
    """AdamW as the config describes it. `fit` finds these among an algorithm's attributes.

    Attributes:
        rate_scale: the schedule's current factor on the learning rate, set by `fit`.
    """

    def __init__(self, parameters: Iterable[torch.nn.Parameter], config: Config) -> None:
        self.parameters = list(parameters)
        self.learning_rate, self.rate_scale = config.learning_rate, 1.0
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in self.parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._groups = groups
        self._adam: torch.optim.AdamW | None = None

    @property
    def adam(self) -> torch.optim.AdamW:
        if self._adam is None:  # Built late, as it takes a second to import and acting never needs it.
            self._adam = torch.optim.AdamW(self._groups, self.learning_rate, fused=True)
        return self._adam

    def step(self, loss: torch.Tensor) -> None:
        """Descend `loss`. Every process must call this equally often.

        Raises:
            DivergenceError: before any weight has changed.
        """
        self.adam.zero_grad()
        loss.backward()
        self.descend(loss.detach())

    def descend(self, loss: torch.Tensor | None = None) -> None:
        """The rest of `step`, for a caller that has computed the gradients itself."""
        distributed.average_gradients(self.parameters)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=True)
        if not (norm if loss is None else norm + loss).isfinite():
            whose = "the" if loss is None else f"the loss is {loss.item():.4g} and its"
            raise DivergenceError(f"{whose} gradient's norm is {norm.item():.4g}")
        for group in self.adam.param_groups:
            group["lr"] = self.learning_rate * self.rate_scale
        self.adam.step()

    def state_dict(self) -> dict[str, torch.Tensor]:
        state = self.adam.state_dict()["state"]
        return {f"{index}.{name}": value for index in state for name, value in state[index].items()}

    def load_state_dict(self, tensors: dict[str, torch.Tensor]) -> None:
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in tensors.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state})
