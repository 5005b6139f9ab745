"""Planning in the finite MDP that a dataset's counts give."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_schemas.fields import nest
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.batches.sampling import scan, to_tensors
from rlkit_trainers.config import MAX_HISTORY, PolicyConfig, setting
from rlkit_trainers.networks.actions import DiscreteActions
from rlkit_trainers.networks.states import check_shapes, unstack
from rlkit_trainers.tabular import estimate_mdp, policy_iteration, value_iteration
from rlkit_trainers.tabular.estimation import state_rows

METHODS = {"value-iteration": value_iteration, "policy-iteration": policy_iteration}


@dataclass(frozen=True)
class TabularConfig(PolicyConfig):
    online_only: ClassVar[tuple[str, ...]] = (
        *("epochs", "updates", "batch_size", "learning_rate", "weight_decay", "schedule"),
        "history_dropout",
    )

    epochs: int | None = 1
    validation: float = setting(0.0, "Share of the episodes held out for `evaluate --dataset`.", high=0.9)
    gamma: float = setting(0.99, "Discount.", high=0.9999)
    method: str = setting("value-iteration", "Both find the optimum.", choices=tuple(METHODS))
    caution: float = setting(0.0, "Take this over the square root of its count from each pair's reward.")
    history: int | None = setting(0, "Earlier states that count as part of a state.", high=MAX_HISTORY)
    history_dropout: float | None = 0.0


class Tabular(PolicyAlgorithm):
    """Count the transitions between discrete states, and plan exactly in the resulting MDP.

    An action that was never logged in a state counts as worse than any that was. In a state that was never
    logged, the policy takes the first legal action.
    """

    name = "tabular"
    config_class = TabularConfig
    config: TabularConfig
    objective = None
    states: torch.Tensor

    def __init__(self, config: TabularConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.shapes = {path: schema.fields[path].shape for path in sorted(schema.paths("states"))}
        self._set_table(np.zeros((0, 0), np.int64), np.zeros((1, DiscreteActions(schema).count)))

    def to(self, *arguments: Any, **options: Any) -> Self:
        """The table stays on the CPU: it is searched there, and not every device has its float64."""
        return self

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return _OneBatch(estimate_mdp(dataset, self.config.gamma, self.config.caution)._asdict())

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        solution = METHODS[self.config.method](batch["mdp"], self.config.gamma)
        unknown = np.full_like(solution.q_values[:1], solution.q_values.min())
        self._set_table(batch["states"], np.concatenate([solution.q_values, unknown]))
        logged = (batch["counts"] > 0).mean()
        scalars = {"states": len(batch["states"]), "logged_pairs": logged, "iterations": solution.iterations}
        return {name: torch.tensor(value) for name, value in scalars.items()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        return self.q_values[self._find(states)]

    def values(self, states: States) -> torch.Tensor:
        return self.decide(states, None).amax(dim=1)

    def assess(self, dataset: Dataset) -> dict[str, float]:
        """`start_value` is what the plan expects of the first states: a hope, and no measurement."""
        found, values = [], []
        for rows in scan(dataset, ["states"], batch_size=4096):
            batch = to_tensors(rows, self.device)
            found.append(self._find(batch["states"]))
            values.append(self.q_values[found[-1][batch["step"] == 0]].amax(dim=1))
        known = (torch.cat(found) >= 0).double().mean()
        return {"start_value": torch.cat(values).mean().item(), "known_states": known.item()}

    def load_state_dict(self, state_dict: Any, *arguments: Any, **options: Any) -> Any:
        """The table takes the size of the one that is loaded."""
        if state_dict.keys() == {"states", "q_values"}:
            self._set_table(state_dict["states"].numpy(), state_dict["q_values"].numpy())
        return super().load_state_dict(state_dict, *arguments, **options)

    def _set_table(self, states: np.ndarray, q_values: np.ndarray) -> None:
        """`q_values` has a row for each of `states`, and a last one for all others."""
        self.register_buffer("states", torch.tensor(states))
        self.q_values = nn.Parameter(torch.tensor(q_values), requires_grad=False)
        self._rows = {state.tobytes(): row for row, state in enumerate(states)}

    def _find(self, states: States) -> torch.Tensor:
        """[B]: each state's row, or -1."""
        frames = [
            check_shapes(frame, self.shapes) for frame in unstack(states, self.shapes, 1 + self.history)
        ]
        parts = {path: torch.stack([frame[path] for frame in frames], dim=1) for path in self.shapes}
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # Neither can record a dict's look-up.
            given = torch.cat(
                [parts[path].reshape(parts[path].shape[0], -1).long() for path in self.shapes], dim=1
            )
            matches = (given[:, None] == self.states).all(dim=2)
            return (matches * torch.arange(1, len(self.states) + 1)).sum(dim=1) - 1
        rows = state_rows(nest({path: part.numpy() for path, part in parts.items()})["states"])
        return torch.tensor([self._rows.get(row.tobytes(), -1) for row in rows], dtype=torch.long)


@dataclass(frozen=True)
class _OneBatch:
    batch: Batch

    def __iter__(self) -> Iterator[Batch]:
        yield self.batch

    def __len__(self) -> int:
        return 1

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """There is no place within an epoch to return to."""


ALGORITHM = Tabular
