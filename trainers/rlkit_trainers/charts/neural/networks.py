"""Networks from the last L steps of F values, [B, L, F], to one output for each window."""

import torch
from torch import nn

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema

_KERNEL, _MIN_STEPS = 4, 7


def history_shape(schema: Schema) -> tuple[int, int]:
    spec = schema.fields.get("states")
    if spec is None or len(spec.shape) != 2 or spec.shape[0] < _MIN_STEPS or spec.dtype != "float32":
        raise UnsuitableError(
            f"its states are not float32 histories [L, F] of at least {_MIN_STEPS} steps. "
            "`rlkit-data chart train` makes those from a chart's log."
        )
    return spec.shape[0], spec.shape[1]


def cnn(steps: int, width: int, outputs: int) -> nn.Module:
    """Two 4x4 convolutions and two linear layers, with sigmoids. Kernels narrow if F is under 7."""
    across = min(_KERNEL, (width + 1) // 2)
    flat = 8 * (steps - 2 * (_KERNEL - 1)) * (width - 2 * (across - 1))
    network = nn.Sequential(
        nn.Unflatten(1, (1, steps)),
        *(nn.Conv2d(1, 16, (_KERNEL, across)), _Sigmoid(), nn.Conv2d(16, 8, (_KERNEL, across)), _Sigmoid()),
        *(nn.Flatten(), nn.Linear(flat, 288), _Sigmoid(), nn.Linear(288, outputs)),
    )
    for layer in list(network)[:-1]:
        if isinstance(layer, nn.Conv2d | nn.Linear):  # A sigmoid's slope of 1/4 would fade the input away.
            nn.init.xavier_uniform_(layer.weight, gain=4)
    return network


class _Sigmoid(nn.Module):
    """Less one half. The next layer's bias can undo that, and it learns sooner from centred inputs."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values.sigmoid() - 0.5


class CnnLstm(nn.Module):
    """A convolution along time, and an LSTM whose last state is read."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, 64, kernel_size=3, padding=1)
        self.lstm, self.head = nn.LSTM(64, 128, batch_first=True), nn.Linear(128, outputs)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        features = self.convolution(states.transpose(1, 2)).relu().transpose(1, 2)
        return self.head(self.lstm(features)[0][:, -1])


def make_actor(name: str, schema: Schema, outputs: int) -> nn.Module:
    steps, width = history_shape(schema)
    return cnn(steps, width, outputs) if name == "cnn" else CnnLstm(width, outputs)


def make_critic(schema: Schema, outputs: int) -> nn.Module:
    steps, width = history_shape(schema)
    hidden = nn.Linear(steps * width, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, outputs))
