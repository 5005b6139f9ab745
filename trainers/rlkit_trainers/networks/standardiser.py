"""The scale of a reward or a return, so that networks predict numbers of the order of 1."""

from collections.abc import Iterable

import torch
from torch import nn


class Scale(nn.Module):
    """The mean and the standard deviation of one number in the training episodes."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.zeros(()))

    @property
    def unit(self) -> torch.Tensor:
        """What errors are divided by: the deviation, unless the number is constant."""
        return torch.where(self.deviation > 0, self.deviation, 1)

    def measure(self, sample: Iterable[torch.Tensor]) -> None:
        values = torch.cat(list(sample)).double()
        self.mean.copy_(values.mean())
        self.deviation.copy_(values.std(correction=0))

    def forward(self, standardised: torch.Tensor) -> torch.Tensor:
        return self.mean + self.unit * standardised

    def error(self, predicted: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """Squared, and relative to the variance: predicting the mean gives 1 on average."""
        return ((predicted - target) / self.unit).square()
