"""The battle network: it scores each move, target and switch from that thing's own features.

All four move slots share weights, as do all six party positions. So what it learns about a strong move
in one slot holds in every slot, and a few hundred battles are enough.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers.algorithm import States
from rlkit_trainers.battle.heads import ActionHead, layers
from rlkit_trainers.battle.numbering import MOVES, POSITIONS, Numbering
from rlkit_trainers.battle.tokens import Tokens
from rlkit_trainers.networks.states import unstack

_VIEWS = ("own", "foe")
_OTHER_SIDE = (2, 3, 0, 1)  # Turns p1a, p1b, p2a, p2b into own and foe slots for p2, and back.
_SCORE = ("hp", "fainted")
_CRITIC = ("prospects.", "advantages.")
_CRITIC_SCALE = 0.1  # About what one turn is worth, where a win is 1 and a loss -1.


class Outputs(NamedTuple):
    """Logits, named after the fields that they predict, and what the critic says, if there is one."""

    actions: torch.Tensor  # [B, A]
    wins: torch.Tensor  # [B]
    move_orders: torch.Tensor  # [B, 65]
    kos: torch.Tensor  # [B, 4]
    switches: torch.Tensor  # [B, 4]
    prospects: torch.Tensor | None  # [B]: how much better the position is than its HP alone says.
    advantages: torch.Tensor | None  # [B, A]: what each action adds to the return, up to a constant.


class BattleNetwork(nn.Module):
    mirrored_orders: torch.Tensor
    reversal: torch.Tensor
    score_places: torch.Tensor
    whole_scores: torch.Tensor
    unseen_are_whole: torch.Tensor

    def __init__(self, schema: Schema, width: int, dropout: float, critic: bool = False) -> None:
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

        self.pokemon = tokens("{}.{}.", _VIEWS, POSITIONS)
        self.on_field = tokens("{}.{}.", _VIEWS, "ab"[:slots])
        self.moves = tokens("{}.{}.move.{}.", _VIEWS, POSITIONS[:slots], MOVES)
        self.attacks = tokens("own.{}.move.{}.vs.{}.", POSITIONS[:slots], MOVES, POSITIONS[:slots])
        self.pairs = tokens("{}.{}.vs.{}.", _VIEWS, POSITIONS, POSITIONS)
        general = {name: i for name, i in places.items() if name.split(".")[1] not in "ab123456"}
        self.general = Tokens(general, "", (), categories, width)
        # Each battle gives one outcome, so a win head with many features would learn them by heart.
        score = {name: i for name, i in places.items() if name.count(".") == 2 and name.endswith(_SCORE)}
        self.score = Tokens(score, "{}.{}.", (_VIEWS, POSITIONS), {}, width)

        # Half of a pair's vector takes the opponent's view of it with the other sign. Without that, "mine
        # beats theirs" and "theirs beats mine" would be the same.
        self.register_buffer("reversal", 1.0 - 2 * (torch.arange(width) % 2))
        self.facing = nn.Linear(2 * width, width)
        self.mix = layers(width, width, dropout)
        self.context = layers((3 + 2 * slots) * width, width, dropout)
        self.history = schema.hints.get("history", 0)
        self.past = nn.Linear(self.history * (1 + 2 * slots) * width, width) if self.history else None
        self.policy = ActionHead(numbering, width, dropout)
        self.win = layers(width, 1, 0.0)
        self.events = layers((1 + 2 * slots) * width, len(numbering.move_orders) + 8, dropout)
        mirrored = [
            numbering.move_orders.index(tuple(_OTHER_SIDE[s] for s in o)) for o in numbering.move_orders
        ]
        self.register_buffer("mirrored_orders", torch.tensor(mirrored), persistent=False)
        self.prospects = layers(width, 1, 0.0) if critic else None
        self.advantages = ActionHead(numbering, width, 0.0) if critic else None

        # A replay's winner may have Pokemon that never appear. The win head must not tell those from
        # healthy ones, or it would read the result off them.
        wholes = {i: float(name.endswith("hp")) for name, i in score.items()}
        self.register_buffer("score_places", torch.tensor(list(wholes), dtype=torch.long), persistent=False)
        self.register_buffer("whole_scores", torch.tensor(list(wholes.values())), persistent=False)
        self.register_buffer("unseen_are_whole", torch.tensor(True))
        self.register_load_state_dict_pre_hook(_adapt_weights)

    def measure(self, states: torch.Tensor) -> None:
        padded = self._padded(states)
        for module in self.children():
            if isinstance(module, Tokens):
                module.measure(self._with_whole_unseen(padded) if module is self.score else padded)

    def forward(self, states: torch.Tensor) -> Outputs:
        states, context, pokemon, moves = self._encode(states)
        active = pokemon[:, :, : self.numbering.slots].flatten(1)
        previewing = self._flag(states, "decision.teampreview")
        options = (context, pokemon, moves[:, 0], self.attacks(states), previewing)
        orders, kos, switches = self.events(torch.cat([context, active], dim=1)).split(
            [len(self.mirrored_orders), 4, 4], 1
        )
        as_p2 = self._flag(states, "battle.as_p2")
        return Outputs(
            actions=self.policy(*options),
            wins=self._lead(states),
            move_orders=torch.where(as_p2, orders[:, self.mirrored_orders], orders),
            kos=torch.where(as_p2, kos[:, _OTHER_SIDE], kos),
            switches=torch.where(as_p2, switches[:, _OTHER_SIDE], switches),
            prospects=None if self.prospects is None else _CRITIC_SCALE * self.prospects(context)[:, 0],
            advantages=None if self.advantages is None else _CRITIC_SCALE * self.advantages(*options),
        )

    def outlook(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Just the `wins` and the `prospects` of a network with a critic."""
        assert self.prospects is not None
        states, context, _, _ = self._encode(states)
        return self._lead(states), _CRITIC_SCALE * self.prospects(context)[:, 0]

    def _encode(self, stacks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        """The present states, padded, and the vectors of the battle, of each Pokemon and of each move."""
        frames = unstack(stacks, {"states": (len(self.places),)}, 1 + self.history)
        (*earlier, states), slots = map(self._padded, frames), self.numbering.slots
        moves, pairs = self.moves(states), self.pairs(states)
        pairs = pairs.addcmul(self.reversal, pairs.flip(1).transpose(2, 3)).relu_()  # [B, side, 6, 6, W]
        facing = self.facing(torch.cat([pairs.mean(dim=3), pairs[:, :, :, :slots].mean(dim=3)], dim=-1))
        fielded = self.on_field(states) + moves.relu().mean(dim=3)
        pokemon = self.pokemon(states) + nn.functional.pad(fielded, (0, 0, 0, len(POSITIONS) - slots))
        pokemon = facing + self.mix(pokemon + facing)  # [B, side, 6, W]
        active = pokemon[:, :, :slots].flatten(1)
        context = self.context(
            torch.cat([self.general(states), active, pokemon.mean(dim=2).flatten(1)], dim=1)
        )
        if self.past is not None:
            seen = [part(frame).flatten(1) for frame in earlier for part in (self.general, self.on_field)]
            context = context + self.past(torch.cat(seen, dim=1).relu())
        return states, context, pokemon, moves

    def _lead(self, states: torch.Tensor) -> torch.Tensor:
        strengths = self.win(self.score(self._with_whole_unseen(states))).sum(dim=(2, 3))
        return strengths[:, 0] - strengths[:, 1]

    def _with_whole_unseen(self, states: torch.Tensor) -> torch.Tensor:
        scores = states[:, self.score_places]
        filled = torch.where((scores < 0) & self.unseen_are_whole, self.whole_scores, scores)
        return states.index_copy(1, self.score_places, filled)

    def _padded(self, states: States) -> torch.Tensor:
        if not isinstance(states, torch.Tensor) or states.shape[1:] != (len(self.places),):
            raise UnsuitableError(
                f"states must be [B, {len(self.places)}], the features that the run learnt from."
            )
        return nn.functional.pad(states.float(), (0, 1))

    def _flag(self, states: torch.Tensor, name: str) -> torch.Tensor:
        return states[:, self.places.get(name, -1), None] > 0


def _adapt_weights(network: BattleNetwork, weights: dict[str, torch.Tensor], prefix: str, *_: Any) -> None:
    """Keeps earlier runs as they were, and lets one with a critic start from one without, and back."""
    weights.setdefault(f"{prefix}unseen_are_whole", torch.tensor(False))
    weights.setdefault(f"{prefix}reversal", torch.ones_like(network.reversal))
    critic = tuple(prefix + part for part in _CRITIC)
    ours = {key: value for key, value in network.state_dict(prefix=prefix).items() if key.startswith(critic)}
    stored = [key for key in weights if key.startswith(critic)]
    if not stored:
        weights.update(ours)
    elif not ours:
        for key in stored:
            del weights[key]
