"""Gathers the features of like things, such as every move, by their names, so that they share weights."""

import re
from collections.abc import Mapping, Sequence
from itertools import product

import torch
from torch import nn

from rlkit_trainers.networks.standardiser import Standardiser

_NESTED = re.compile(r"(move|vs)\.\d\.")
_CATEGORY_WIDTH = 8
_ID_DROPOUT = 0.5  # Ids single out a battle, and would otherwise be learnt by heart.


class Tokens(Standardiser):
    """One vector for each thing that `template` names, from the features that start with its name.

    With the template "{}.{}." and the axes (own, foe) and (1, ..., 6), `own.3.hp` is the column "hp" of
    one of twelve things. A feature that the dataset lacks reads as 0.

    Args:
        places: each feature's index in a state.
        categories: the highest value of each column that holds an id instead of a quantity.
    """

    index: torch.Tensor

    def __init__(
        self,
        places: Mapping[str, int],
        template: str,
        axes: Sequence[Sequence[object]],
        categories: Mapping[str, int],
        width: int,
    ) -> None:
        prefixes = [template.format(*labels) for labels in product(*axes)]
        rests = (name[len(prefix) :] for prefix in prefixes for name in places if name.startswith(prefix))
        columns = sorted(
            {rest for rest in rests if not _NESTED.match(rest)}, key=lambda c: (c not in categories, c)
        )
        # Index -1 is the 0 that `BattleNetwork` appends to each state. It keeps the input non-empty.
        index = [[*(places.get(prefix + column, -1) for column in columns), -1] for prefix in prefixes]
        self.highest = [categories[column] for column in columns if column in categories]
        quantities = len(index[0]) - len(self.highest)
        super().__init__(quantities)
        self.shape = tuple(map(len, axes))
        self.register_buffer("index", torch.tensor(index), persistent=False)
        self.embeddings = nn.ModuleList(
            nn.Embedding(highest + 2, _CATEGORY_WIDTH) for highest in self.highest
        )
        for embedding in self.embeddings.parameters():
            nn.init.zeros_(embedding)  # An id that training never met then means nothing.
        self.linear = nn.Linear(quantities + _CATEGORY_WIDTH * len(self.highest), width)

    def measure(self, states: torch.Tensor) -> None:
        self.measure_rows(self._split(states)[1].flatten(0, 1), least_spread=0.3)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """[B, *axes, width] from states [B, features + 1]."""
        ids, quantities = self._split(states)
        parts = [self.normalise(quantities)]
        for column, (embedding, highest) in enumerate(zip(self.embeddings, self.highest, strict=True)):
            id = ids[..., column].long()
            vectors = embedding(torch.where(id > highest, 0, id).clamp(min=-1) + 1)  # 0 is "unknown".
            parts.append(nn.functional.dropout1d(vectors, _ID_DROPOUT, self.training))
        return self.linear(torch.cat(parts, dim=-1)).reshape(
            states.shape[0], *self.shape, self.linear.out_features
        )

    def _split(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        values = states[:, self.index]
        ids, quantities = values[..., : len(self.highest)], values[..., len(self.highest) :]
        return ids, quantities.sign() * quantities.abs().log1p()
