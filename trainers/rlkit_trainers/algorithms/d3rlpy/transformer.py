"""d3rlpy's Decision Transformer (Chen et al., arXiv:2106.01345): acting to reach a given return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from d3rlpy import PositionEncodingType
from d3rlpy.torch_utility import TorchTrajectoryMiniBatch

from rlkit_data import Dataset
from rlkit_data.d3rlpy.buffer import since_last_hidden
from rlkit_data.errors import SettingError
from rlkit_schemas import Schema
from rlkit_schemas.fields import flatten, nest
from rlkit_trainers.algorithm import Batch, Batches
from rlkit_trainers.algorithms.d3rlpy.learner import Learner
from rlkit_trainers.algorithms.d3rlpy.settings import LearnerConfig
from rlkit_trainers.batches.sampling import known, present, require_steps, scan, to_tensors
from rlkit_trainers.config import setting
from rlkit_trainers.networks.actions import DiscreteActions, mask_logits

FIELDS = ("states", "actions", "returns_to_go", "action_known")
TARGET_QUANTILE = 0.9  # The very best return is often luck, such as an easy start.


@dataclass(frozen=True)
class TransformerConfig(LearnerConfig):
    context_size: int = setting(None, "Steps that the policy reads, the present one included.", low=1)
    target_return: float | None = setting(
        None, "The return to ask for. By default the 90th percentile of the logged ones.", low=-np.inf
    )
    history: int | None = setting(None, "Earlier steps that it reads: sets --context-size to one more.")

    def history_for(self, hints: Mapping[str, Any]) -> int:
        """It reads whole steps, so its states come in no stacks."""
        return 0


class Transformer(Learner):
    config_class = TransformerConfig
    config: TransformerConfig
    takes_network = False
    context: int
    target_return: torch.Tensor
    return_unit: torch.Tensor

    def __init__(self, config: TransformerConfig, schema: Schema) -> None:
        # Under this encoding a step's place in the window does not matter, so `assess` scores all of them.
        super().__init__(config, schema, position_encoding_type=PositionEncodingType.SIMPLE)
        config = self.config
        if config.hidden % self.d3rlpy_config.num_heads:
            raise SettingError(
                f"hidden is {config.hidden}. Give a multiple of num_heads, {self.d3rlpy_config.num_heads}."
            )
        self.context = config.context_size if config.history is None else 1 + config.history
        self.register_buffer("target_return", torch.zeros(()))
        self.register_buffer("return_unit", torch.ones(()))

    def prepare(self, dataset: Dataset) -> None:
        super().prepare(dataset)
        returns = dataset.episodes["return"].to_numpy()
        self.target_return.fill_(np.quantile(returns, TARGET_QUANTILE, method="higher"))
        self.return_unit.fill_(np.abs(returns).max() or 1)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        options: dict[str, Any] = {"batch_size": self.config.batch_size, "seed": seed, "gamma": 1}
        fields, transform = present(dataset, FIELDS), partial(to_tensors, device=self.device)
        return dataset.histories(self.context, fields=fields, transform=transform, **options)

    def learn(self, batch: Batch) -> dict[str, float]:
        usable = since_last_hidden(known(batch).cpu().numpy())
        window = self._window(self._pack(batch), batch, torch.from_numpy(usable).to(self.device))
        return {"loss": self.impl.update(window, int(self.updates))["loss"]}

    def choose(self, packed: torch.Tensor, action_masks: torch.Tensor | None) -> torch.Tensor:
        """As at an episode's first step."""
        zeros = packed.new_zeros(packed.shape[0], 1)
        actions = packed.new_zeros(packed.shape[0], 1, *self.actions.shape)
        return self._aim(packed[:, None], {"actions": actions, "step": zeros.long(), "earned": zeros})

    def decide_from(self, histories: Batch) -> torch.Tensor:
        return self._aim(self._pack(histories), histories)

    def assess(self, dataset: Dataset) -> dict[str, float]:
        """How near it comes to the logged actions, given the returns that did follow them."""
        scores = []
        options = {"length": self.context, "gamma": 1, "batch_size": self.config.batch_size}
        for arrays in scan(dataset, [*FIELDS, "action_masks"], **options):
            batch = to_tensors(arrays, self.device)
            usable = known(batch)
            predicted = self._predict(self._window(self._pack(batch), batch, usable))
            if isinstance(self.actions, DiscreteActions):
                chosen = mask_logits(predicted, batch.get("action_masks")).argmax(dim=-1)
                scores.append((chosen == self.actions.indices(batch["actions"]))[usable].float())
            else:
                scores.append((predicted - batch["actions"])[usable].square().flatten())
        require_steps(sum(map(len, scores)), "a known action")
        name = "accuracy" if isinstance(self.actions, DiscreteActions) else "action_error"
        return {name: torch.cat(scores).mean().item()}

    def _aim(self, packed: torch.Tensor, histories: Batch) -> torch.Tensor:
        """The last step's decision, for what is still missing of the target return."""
        target = self.target_return if self.config.target_return is None else self.config.target_return
        wanted = histories | {"returns_to_go": target - histories["earned"]}
        return self._predict(self._window(packed, wanted, histories["step"] >= 0))[:, -1]

    def _predict(self, window: Any) -> torch.Tensor:
        """Logits [B, L, A], or actions [B, L, ...]."""
        output = self.networks["transformer"](
            window.observations, window.actions, window.returns_to_go, window.timesteps, 1 - window.masks
        )
        if isinstance(self.actions, DiscreteActions):
            return output[1]
        return self.actions.actions(output.flatten(0, 1)).unflatten(0, window.masks.shape)

    def _pack(self, batch: Batch) -> torch.Tensor:
        rows = nest({path: part.flatten(0, 1) for path, part in flatten({"states": batch["states"]}).items()})
        return self.layout.pack(rows["states"]).unflatten(0, batch["step"].shape)

    def _window(self, packed: torch.Tensor, batch: Batch, usable: torch.Tensor) -> Any:
        """d3rlpy's batch, which is zero wherever `usable` [B, L] is false."""
        values = {
            "observations": packed,
            "actions": self.numbered(batch["actions"]),
            "returns_to_go": batch["returns_to_go"][..., None] / self.return_unit,
            "timesteps": (batch["step"] + 1).clamp(max=self.d3rlpy_config.max_timestep),
        }
        kept = {name: v * usable.reshape(*usable.shape, *[1] * (v.ndim - 2)) for name, v in values.items()}
        unread = torch.zeros_like(kept["returns_to_go"])
        return TorchTrajectoryMiniBatch(
            **kept, rewards=unread, terminals=unread, masks=usable.float(), device=str(self.device)
        )
