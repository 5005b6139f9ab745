"""A vision transformer with a tiny recursive core (TRM: Jolicoeur-Martineau, arXiv:2510.04871)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import nn

from rlkit_data.errors import SettingError
from rlkit_schemas import Schema
from rlkit_trainers.config import PolicyConfig, ThinningConfig, setting
from rlkit_trainers.networks.agent_grid.tokens import MoveTokens
from rlkit_trainers.networks.encoders import make_tokens
from rlkit_trainers.networks.states import StateLayout

HEADS = 4


@dataclass(frozen=True)
class RecursionConfig(ThinningConfig, PolicyConfig):
    learning_rate: float = 3e-3
    width: int = setting(64, f"Numbers in a token; a multiple of {HEADS}.", low=HEADS)
    n_latent: int = setting(2, "Refinements of z in a latent recursion.", low=1)
    n_deep: int = setting(1, "T: latent recursions in a deep recursion. Only the last has a gradient.", low=1)
    n_sup: int = setting(8, "Supervision steps, each one deep recursion.", low=1, high=16)
    strategy: str = setting(
        "last",
        "Which supervision steps have a loss. `weighted` favours the later.",
        choices=("last", "all", "weighted"),
    )
    dropout: float = setting(0.1, "On a grid with an agent, the share of each token to drop.", high=0.9)
    gamma: float = setting(0.99, "Discount of the values.", high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % HEADS:
            raise SettingError(
                f"width is {self.width}. Give a multiple of {HEADS}, the number of attention heads."
            )


class RecursiveCore(nn.Module):
    """Embeds the tokens x once, starts a latent z at zero, and repeats z = block(z + x)."""

    def __init__(self, config: RecursionConfig, layout: StateLayout, schema: Schema) -> None:
        super().__init__()
        self.config = config
        self.tokens = make_tokens(layout, schema, config.width)
        self.dropout = nn.Dropout(config.dropout if isinstance(self.tokens, MoveTokens) else 0)
        self.block = _Block(config.width)

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        """z after each supervision step, [n_sup, B, N, W]. Training and inference both run this."""
        return torch.stack(list(self._supervision_steps(self.dropout(self.tokens(packed)))))

    def supervised(self, packed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """z at the K supervision steps that have a loss, [K, B, N, W], and their weights [K]."""
        latents = self(packed)
        if self.config.strategy == "last":
            latents = latents[-1:]
        ramp = torch.arange(1.0, len(latents) + 1, device=packed.device)
        weights = ramp if self.config.strategy == "weighted" else torch.ones_like(ramp)
        return latents, weights / weights.sum()

    def _supervision_steps(self, x: torch.Tensor) -> Iterator[torch.Tensor]:
        config, z = self.config, torch.zeros_like(x)
        for step in range(1, config.n_sup + 1):
            has_loss = config.strategy != "last" or step == config.n_sup
            for recursion in range(1, config.n_deep + 1):
                z = z.detach()
                with torch.set_grad_enabled(
                    torch.is_grad_enabled() and has_loss and recursion == config.n_deep
                ):
                    for _ in range(config.n_latent):
                        z = self.block(z + x)
            yield z


class _Block(nn.Module):
    """Self-attention and an MLP. The last norm keeps z bounded however often the block is applied."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.attend(tokens).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return self.norm(tokens + self.mlp(tokens))
