"""TD3+BC (Fujimoto and Gu, arXiv:2106.06860), held to the log as tightly as the log is narrow."""

import logging
from dataclasses import replace
from typing import Any

import torch

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers.algorithms.d3rlpy.critics import CriticLearner
from rlkit_trainers.batches.sampling import known, sample
from rlkit_trainers.networks.encoders import make_encoder

ALPHA_PER_VARIANCE = 25
PROBE_UPDATES, PROBE_ROWS, PROBE_WIDTH = 500, 128, 64

logger = logging.getLogger(__name__)


class TD3BC(CriticLearner):
    """`alpha` weighs Q against cloning. Q knows what another action does only if the log varies its own."""

    def __init__(self, config: Any, schema: Schema) -> None:
        super().__init__(config, schema)
        self._chooses_alpha = config.alpha is None and self.config.preset == "default"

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

    def _variance(self, dataset: Dataset) -> float:
        """Of the logged actions, from -1 to 1, around what a small network predicts from the state."""
        batches = sample(dataset, ["states", "actions", "action_known"], self.device)
        states = torch.cat([self.layout.pack(batch["states"])[known(batch)] for batch in batches])
        actions = torch.cat([self.numbered(batch["actions"])[known(batch)] for batch in batches])
        probe = make_encoder(self.layout, self.schema, PROBE_WIDTH, self.actions.count).to(self.device)
        optimizer, errors = torch.optim.Adam(probe.parameters()), []
        for update, rows in enumerate(torch.randint(len(states), (PROBE_UPDATES, PROBE_ROWS))):
            optimizer.param_groups[0]["lr"] = 0.01 * (1 - update / PROBE_UPDATES)
            optimizer.zero_grad()
            (error := (probe(states[rows]) - actions[rows]).square().mean()).backward()
            optimizer.step()
            errors.append(error.detach())
        return torch.stack(errors[-50:]).mean().item()
