"""Small networks that are trained side by side, at little more than the cost of one."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from rlkit_data.progress import progress_bar

MEMBERS, HIDDEN, BATCH_SIZE = 5, 64, 128
LEARNING_RATE, WARM_UP = 1e-2, 50


class Ensemble(nn.Module):
    """From [MEMBERS, B, inputs] to [MEMBERS, B, outputs]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for (rows, columns), size in zip(
            pairwise([inputs, HIDDEN, HIDDEN, outputs]), (1.5, 1, 0.1), strict=True
        ):
            self.weights.append(size * torch.randn(MEMBERS, rows, columns) / math.sqrt(rows))
            self.biases.append(size * (torch.rand(MEMBERS, 1, columns) - 0.5))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for layer, (weight, bias) in enumerate(
            zip(self.weights.parameters(), self.biases.parameters(), strict=True)
        ):
            values = torch.baddbmm(bias, nn.functional.silu(values) if layer else values, weight)
        return values

    def fit(self, loss: Callable[[], torch.Tensor], updates: int, task: str) -> None:
        """Descend `loss`, which draws its own batch, and then freeze the weights."""
        optimizer = torch.optim.Adam(self.parameters(), fused=True)
        with progress_bar(updates, task, "update") as bar, torch.enable_grad():
            for update in range(updates):
                optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(
                    (update + 1) / WARM_UP, 1 - update / updates
                )
                optimizer.zero_grad()
                loss().backward()
                optimizer.step()
                bar.update()
        self.requires_grad_(False)
