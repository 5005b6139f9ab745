"""TD3+BC (Fujimoto and Gu, arXiv:2106.06860), held to the log's better play as tightly as that is narrow."""

import logging
import math
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from d3rlpy import TorchMiniBatch
from d3rlpy.algos.qlearning.torch.td3_plus_bc_impl import TD3PlusBCActorLoss

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers.algorithms.d3rlpy.weighted import WeightedLearner
from rlkit_trainers.batches.sampling import known, sample
from rlkit_trainers.networks.encoders import make_encoder

ALPHA_PER_VARIANCE = 25
PROBE_UPDATES, PROBE_TRIALS, PROBE_ROWS, PROBE_WIDTH = 500, 50, 128, 64

logger = logging.getLogger(__name__)


class TD3BC(WeightedLearner):
    """`alpha` weighs Q against cloning. Q knows what another action does only if the log varies its own."""

    def __init__(self, config: Any, schema: Schema) -> None:
        super().__init__(config, schema)
        self._chooses_alpha = config.alpha is None and self.config.preset == "default"
        if self.config.best_episode_weight > 1:
            self.impl.compute_actor_loss = self._actor_loss

    def prepare(self, dataset: Dataset) -> None:
        super().prepare(dataset)
        if not self._chooses_alpha:
            return
        chosen: dict[str, Any] = {"alpha": float(f"{ALPHA_PER_VARIANCE * self._variance(dataset):.2g}")}
        if chosen["alpha"] < self.d3rlpy_config.alpha:
            logger.warning(
                "The log's actions vary little in a state, so alpha is %g. Choose otherwise with --alpha.",
                chosen["alpha"],
            )
            self.config, self.d3rlpy_config = (
                replace(self.config, **chosen),
                replace(self.d3rlpy_config, **chosen),
            )
            self.impl._alpha = chosen["alpha"]

    def _actor_loss(self, batch: TorchMiniBatch, action: Any) -> TD3PlusBCActorLoss:
        """d3rlpy's, with a weight on each row. Both terms get it, so `alpha` means the same in any state."""
        critics: Any = self.networks["q_funcs"]
        q = critics[0](batch.observations, action.squashed_mu).q_value[:, 0]
        cloning = (self.row_weights * (batch.actions - action.squashed_mu).square().mean(dim=1)).mean()
        value = (self.row_weights * q).mean() / q.abs().mean().detach()
        return TD3PlusBCActorLoss(actor_loss=cloning - self.d3rlpy_config.alpha * value, bc_loss=cloning)

    def _variance(self, dataset: Dataset) -> float:
        """Of the cloned actions, from -1 to 1, around what a small network predicts from the state."""
        batches = sample(dataset, ["states", "actions", "action_known"], self.device)
        states = torch.cat([self.layout.pack(batch["states"])[known(batch)] for batch in batches])
        actions = torch.cat([self.numbered(batch["actions"])[known(batch)] for batch in batches])
        weights = self.weigh(dataset)[torch.cat([batch["episode"][known(batch)] for batch in batches])]
        held_out = torch.arange(len(states), device=self.device) % 3 == 1  # A small log is learnt by heart.
        if not held_out.any():
            return math.inf
        draws = (weights * ~held_out).multinomial(PROBE_UPDATES * PROBE_ROWS, replacement=True)
        probe = make_encoder(self.layout, self.schema, PROBE_WIDTH, self.actions.count).to(self.device)
        optimizer = torch.optim.Adam(probe.parameters())

        def error(rows: torch.Tensor) -> torch.Tensor:
            return (probe(states[rows]) - actions[rows]).square().mean()

        for update, rows in enumerate(draws.split(PROBE_ROWS)):
            optimizer.param_groups[0]["lr"] = 0.01 * (1 - update / PROBE_UPDATES)
            optimizer.zero_grad()
            error(rows).backward()
            optimizer.step()
        draws = (weights * held_out).multinomial(PROBE_TRIALS * PROBE_ROWS, replacement=True)
        return fmean(error(rows).item() for rows in draws.split(PROBE_ROWS))
