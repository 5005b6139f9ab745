"""The scale of states, actions, rewards and returns, so that networks see numbers of the order of 1."""

from collections.abc import Iterable

import torch
from torch import nn


class Standardiser(nn.Module):
    """Subtracts `centre` and divides by `spread`. Both are measured once, and saved with the weights."""

    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))

    def measure_rows(self, rows: torch.Tensor, least_spread: float = 0) -> None:
        """Take the mean and the standard deviation of `rows` [N, *shape]."""
        self.set_scale(rows.mean(dim=0), rows.std(dim=0, correction=0).clamp(min=least_spread))

    def set_scale(self, centre: torch.Tensor, spread: torch.Tensor) -> None:
        """What never varies is only centred."""
        self.centre.copy_(centre.view_as(self.centre))
        self.spread.copy_(torch.where(spread > 0, spread, 1).view_as(self.spread))

    def normalise(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.centre) / self.spread

    def restore(self, standardised: torch.Tensor) -> torch.Tensor:
        return standardised * self.spread + self.centre


class Scale(Standardiser):
    """Of a reward or a return. Runs save it as `mean` and `deviation`, which is 0 if it never varies."""

    mean: torch.Tensor
    deviation: torch.Tensor
    centre = property(lambda self: self.mean)
    spread = property(lambda self: torch.where(self.deviation > 0, self.deviation, 1))
    forward = Standardiser.restore

    def __init__(self) -> None:
        nn.Module.__init__(self)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.zeros(()))

    def measure(self, sample: Iterable[torch.Tensor]) -> None:
        self.measure_rows(torch.cat(list(sample)).cpu().double())  # Not every device has float64.

    def set_scale(self, centre: torch.Tensor, spread: torch.Tensor) -> None:
        self.mean.fill_(centre.item())
        self.deviation.fill_(spread.item())

    def error(self, predicted: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """Squared, and relative to the variance: predicting the mean gives 1 on average."""
        return ((predicted - target) / self.spread).square()
