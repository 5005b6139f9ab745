"""The head that gives each action a score, from the vectors of the things that the action names."""

import torch
from torch import nn

from rlkit_trainers.battle.numbering import MOVES, POSITIONS, Numbering

_TARGETS = (-2, -1, 0, 1, 2)


class ActionHead(nn.Module):
    """An action's score is the sum of its slots' scores, or of its Pokemon's scores at team preview."""

    option_places: torch.Tensor
    preview_roles: torch.Tensor

    def __init__(self, numbering: Numbering, width: int, dropout: float) -> None:
        super().__init__()
        self.numbering, slots = numbering, numbering.slots
        gimmicks = list(dict.fromkeys(option.gimmick for option in numbering.options))
        self.targets = _TARGETS if slots == 2 else (0,)
        self.target_kinds = nn.Parameter(torch.zeros(slots, 1, len(self.targets), width))
        self.user, self.victim, self.unaimed = (nn.Linear(width, width) for _ in range(3))
        self.move_scores = layers(width, len(gimmicks), dropout)
        self.gimmick_scores = layers(width, len(gimmicks), dropout)
        self.switch_scores = layers(2 * width, 1, dropout)
        self.preview_scores = layers(width, slots + 1, dropout)

        aims = [(n, target, gimmick) for n in MOVES for target in self.targets for gimmick in gimmicks]
        table = [
            *(("move", *aim) for aim in aims),
            *(("switch", n, 0, "") for n in POSITIONS),
            ("pass", 0, 0, ""),
        ]
        self.register_buffer(
            "option_places", torch.tensor([table.index(o) for o in numbering.options]), False
        )
        roles = torch.zeros(len(numbering.previews), len(POSITIONS), slots + 1)
        for number, preview in enumerate(numbering.previews):
            for order, position in enumerate(preview):
                roles[number, position, min(order, slots)] = 1
        self.register_buffer("preview_roles", roles.flatten(1).T, persistent=False)

    def forward(
        self,
        context: torch.Tensor,  # [B, W]
        pokemon: torch.Tensor,  # [B, side, 6, W]
        moves: torch.Tensor,  # [B, slot, 4, W]
        attacks: torch.Tensor,  # [B, slot, 4, foe slot, W]
        previewing: torch.Tensor,  # [B, 1] bool
    ) -> torch.Tensor:
        numbering, slots = self.numbering, self.numbering.slots
        own, foes = pokemon[:, 0], pokemon[:, 1, :slots]
        users = self.user(own[:, :slots]) + context[:, None]
        aimed = attacks + self.victim(foes)[:, None, None]
        if slots == 2:
            unaimed = self.unaimed(attacks.relu().sum(dim=3, keepdim=True))
            aimed = torch.cat([torch.zeros_like(aimed), unaimed, aimed], dim=3)
        hidden = moves[:, :, :, None] + aimed + self.target_kinds + users[:, :, None, None]
        scores = self.move_scores(hidden)
        scores = scores[..., :1] + nn.functional.pad(scores[..., 1:], (1, 0))  # A gimmick adds to its move.
        scores = scores + self.gimmick_scores(users)[:, :, None, None]
        swaps = torch.cat(torch.broadcast_tensors(users[:, :, None], own[:, None]), dim=-1)
        options = torch.cat([scores.flatten(2), self.switch_scores(swaps)[..., 0]], dim=2)
        options = nn.functional.pad(options, (0, 1))[:, :, self.option_places]  # A pass scores 0.

        turns = options[:, 0] if slots == 1 else (options[:, 0, :, None] + options[:, 1, None, :]).flatten(1)
        previews = self.preview_scores(own + context[:, None]).flatten(1) @ self.preview_roles
        if numbering.preview_offset == numbering.turn_actions:
            return torch.cat([turns, previews], dim=1)
        shared = previews.shape[1]
        return torch.cat([torch.where(previewing, previews, turns[:, :shared]), turns[:, shared:]], dim=1)


def layers(inputs: int, outputs: int, dropout: float, width: int = 64) -> nn.Sequential:
    return nn.Sequential(
        nn.ReLU(), nn.Dropout(dropout), nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs)
    )
