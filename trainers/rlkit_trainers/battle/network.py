"""The battle network: it scores each move, target and switch from that thing's own features.

All four move slots share weights, as do all six party positions. So what it learns about a strong move
in one slot holds in every slot, and a few hundred battles are enough.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import States
from rlkit_trainers.battle.numbering import Numbering
from rlkit_trainers.battle.tokens import Tokens
from rlkit_trainers.networks.states import unstack

_VIEWS, _POSITIONS, _MOVES = ("own", "foe"), range(1, 7), range(1, 5)
_TARGETS = (-2, -1, 0, 1, 2)
_OTHER_SIDE = (2, 3, 0, 1)  # Turns p1a, p1b, p2a, p2b into own and foe slots for p2, and back.
_SCORE = ("hp", "fainted")


class Outputs(NamedTuple):
    """Logits, named after the fields that they predict."""

    actions: torch.Tensor  # [B, A]
    wins: torch.Tensor  # [B]
    move_orders: torch.Tensor  # [B, 65]
    kos: torch.Tensor  # [B, 4]
    switches: torch.Tensor  # [B, 4]


class BattleNetwork(nn.Module):
    mirrored_orders: torch.Tensor

    def __init__(self, schema: Schema, width: int, dropout: float) -> None:
        super().__init__()
        self.numbering = numbering = Numbering(schema)
        self.places = places = {name: i for i, name in enumerate(schema.fields["states"].feature_names or ())}
        if numbering.preview_offset < numbering.turn_actions and "decision.teampreview" not in places:
            raise UnsuitableError(
                "its team choices and turn actions share numbers, and no feature tells them apart. "
                "Convert with 'decision.teampreview' among the --features."
            )
        slots, categories = numbering.slots, schema.hints.get("categories", {})

        def tokens(template: str, *axes: Sequence[object]) -> Tokens:
            return Tokens(places, template, axes, categories, width)

        self.pokemon = tokens("{}.{}.", _VIEWS, _POSITIONS)
        self.on_field = tokens("{}.{}.", _VIEWS, "ab"[:slots])
        self.moves = tokens("{}.{}.move.{}.", _VIEWS, _POSITIONS[:slots], _MOVES)
        self.attacks = tokens("own.{}.move.{}.vs.{}.", _POSITIONS[:slots], _MOVES, _POSITIONS[:slots])
        self.pairs = tokens("{}.{}.vs.{}.", _VIEWS, _POSITIONS, _POSITIONS)
        general = {name: i for name, i in places.items() if name.split(".")[1] not in "ab123456"}
        self.general = Tokens(general, "", (), categories, width)
        # Each battle gives one outcome, so a win head with many features would learn them by heart.
        score = {name: i for name, i in places.items() if name.count(".") == 2 and name.endswith(_SCORE)}
        self.score = Tokens(score, "{}.{}.", (_VIEWS, _POSITIONS), {}, width)

        self.facing = nn.Linear(2 * width, width)
        self.mix = _layers(width, width, dropout)
        self.context = _layers((3 + 2 * slots) * width, width, dropout)
        self.history = schema.hints.get("history", 0)
        self.past = nn.Linear(self.history * (1 + 2 * slots) * width, width) if self.history else None
        self.policy = _PolicyHead(numbering, width, dropout)
        self.win = _layers(width, 1, 0.0)
        self.events = _layers((1 + 2 * slots) * width, len(numbering.move_orders) + 8, dropout)
        mirrored = [
            numbering.move_orders.index(tuple(_OTHER_SIDE[s] for s in o)) for o in numbering.move_orders
        ]
        self.register_buffer("mirrored_orders", torch.tensor(mirrored), persistent=False)

    def measure(self, states: torch.Tensor) -> None:
        padded = self._padded(states)
        for module in self.children():
            if isinstance(module, Tokens):
                module.measure(padded)

    def forward(self, states: torch.Tensor) -> Outputs:
        frames = unstack(states, {"states": (len(self.places),)}, 1 + self.history)
        (*earlier, states), slots = map(self._padded, frames), self.numbering.slots
        moves, pairs = self.moves(states), self.pairs(states)
        pairs = (pairs + pairs.flip(1).transpose(2, 3)).relu()  # [B, side, Pokemon, opponent, W]
        facing = self.facing(torch.cat([pairs.mean(dim=3), pairs[:, :, :, :slots].mean(dim=3)], dim=-1))
        fielded = self.on_field(states) + moves.relu().mean(dim=3)
        pokemon = self.pokemon(states) + nn.functional.pad(fielded, (0, 0, 0, len(_POSITIONS) - slots))
        pokemon = facing + self.mix(pokemon + facing)  # [B, side, 6, W]
        active = pokemon[:, :, :slots].flatten(1)
        context = self.context(
            torch.cat([self.general(states), active, pokemon.mean(dim=2).flatten(1)], dim=1)
        )
        if self.past is not None:
            seen = [part(frame).flatten(1) for frame in earlier for part in (self.general, self.on_field)]
            context = context + self.past(torch.cat(seen, dim=1).relu())

        previewing = self._flag(states, "decision.teampreview")
        actions = self.policy(context, pokemon, moves[:, 0], self.attacks(states), previewing)
        strengths = self.win(self.score(states)).sum(dim=(2, 3))
        orders, kos, switches = self.events(torch.cat([context, active], dim=1)).split(
            [len(self.mirrored_orders), 4, 4], 1
        )
        as_p2 = self._flag(states, "battle.as_p2")
        return Outputs(
            actions=actions,
            wins=strengths[:, 0] - strengths[:, 1],
            move_orders=torch.where(as_p2, orders[:, self.mirrored_orders], orders),
            kos=torch.where(as_p2, kos[:, _OTHER_SIDE], kos),
            switches=torch.where(as_p2, switches[:, _OTHER_SIDE], switches),
        )

    def _padded(self, states: States) -> torch.Tensor:
        if not isinstance(states, torch.Tensor) or states.shape[1:] != (len(self.places),):
            raise UnsuitableError(
                f"states must be [B, {len(self.places)}], the features that the run learnt from."
            )
        return nn.functional.pad(states.float(), (0, 1))

    def _flag(self, states: torch.Tensor, name: str) -> torch.Tensor:
        return states[:, self.places.get(name, -1), None] > 0


class _PolicyHead(nn.Module):
    """An action's logit is the sum of its slots' scores, or of its Pokemon's scores at team preview."""

    option_places: torch.Tensor
    preview_roles: torch.Tensor

    def __init__(self, numbering: Numbering, width: int, dropout: float) -> None:
        super().__init__()
        self.numbering, slots = numbering, numbering.slots
        gimmicks = list(dict.fromkeys(option.gimmick for option in numbering.options))
        self.targets = _TARGETS if slots == 2 else (0,)
        self.target_kinds = nn.Parameter(torch.zeros(slots, 1, len(self.targets), width))
        self.user, self.victim, self.unaimed = (nn.Linear(width, width) for _ in range(3))
        self.move_scores = _layers(width, len(gimmicks), dropout)
        self.gimmick_scores = _layers(width, len(gimmicks), dropout)
        self.switch_scores = _layers(2 * width, 1, dropout)
        self.preview_scores = _layers(width, slots + 1, dropout)

        aims = [(n, target, gimmick) for n in _MOVES for target in self.targets for gimmick in gimmicks]
        table = [
            *(("move", *aim) for aim in aims),
            *(("switch", n, 0, "") for n in _POSITIONS),
            ("pass", 0, 0, ""),
        ]
        self.register_buffer(
            "option_places", torch.tensor([table.index(o) for o in numbering.options]), False
        )
        roles = torch.zeros(len(numbering.previews), len(_POSITIONS), slots + 1)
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


def _layers(inputs: int, outputs: int, dropout: float, width: int = 64) -> nn.Sequential:
    return nn.Sequential(
        nn.ReLU(), nn.Dropout(dropout), nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs)
    )
