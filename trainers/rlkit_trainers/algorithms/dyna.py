"""Dyna-Q (Sutton, 1990), held near the logged actions as in discrete BCQ (Fujimoto et al., arXiv:1910.01708)."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_schemas import Schema
from rlkit_trainers import imitation
from rlkit_trainers.actions import DiscreteActions, mask_logits
from rlkit_trainers.algorithm import Batch, Batches, PolicyAlgorithm, States
from rlkit_trainers.algorithms import world_model
from rlkit_trainers.algorithms.world_model import WorldModelConfig, WorldModelLearner
from rlkit_trainers.config import setting
from rlkit_trainers.errors import SettingError
from rlkit_trainers.networks.recursive import RecursionConfig, RecursiveCore
from rlkit_trainers.networks.scale import Scale
from rlkit_trainers.networks.states import StateLayout
from rlkit_trainers.optimizer import Optimizer
from rlkit_trainers.planner import VisitedPairs, plan
from rlkit_trainers.runs import Run
from rlkit_trainers.sampling import ThinnedBatches, distinct_steps, known, sample, select

FIELDS = tuple(dict.fromkeys([*imitation.FIELDS, *world_model.FIELDS, "next_action_masks"]))
TEMPERATURE = 0.05  # Of the policy's softmax over Q, in standard deviations of the return.
OFF_LOG_PENALTY = 100.0  # Below the worst supported action's logit.


@dataclass(frozen=True)
class DynaConfig(RecursionConfig):
    updates: int = 1200
    batch_size: int = 100
    n_sup: int = 4
    gamma: float = 0.95
    planning_steps: int = setting(100, "Simulated transitions in a round. 0 turns planning off.")
    buffer_size: int = setting(10_000, "Visited (state, action) pairs to plan from.", low=1)
    real_weight: float = setting(1.0, "Weight of the loss on real transitions.")
    simulated_weight: float = setting(0.5, "Weight of the loss on simulated transitions.")
    support: float = setting(
        0.3, "Consider only actions at least this likely, relative to the likeliest.", high=1
    )
    target_rate: float = setting(0.05, "How fast the target network follows.", high=1)
    recipe: str = setting(
        "q", "`reference` only imitates, ignoring the predictions.", choices=("q", "reference")
    )
    world_model: str | None = setting(
        None, "A world-model run to plan with. By default one is learnt on the way."
    )


class _Network(nn.Module):
    """The teacher's logits and standardised Q-values, from one recursive core."""

    def __init__(self, config: DynaConfig, schema: Schema, actions: int) -> None:
        super().__init__()
        self.layout = StateLayout(schema)
        self.core = RecursiveCore(config, self.layout, schema)
        self.policy_head, self.q_head = self.core.tokens.readout(actions), self.core.tokens.readout(actions)
        self.value_head = self.core.tokens.readout(1)

    def heads(self, latents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # The shared value moves all actions together, so a rarely logged one does not lag behind the rest.
        return self.policy_head(latents), self.value_head(latents) + 0.1 * self.q_head(latents)

    def forward(self, packed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.heads(self.core(packed)[-1])


class Dyna(PolicyAlgorithm):
    """One `update` is one round: teach the model, remember the real batch, and plan.

    The first simulated batch shares a gradient step with the real one. Any further ones get a step each.
    """

    name = "dyna"
    config_class = DynaConfig
    config: DynaConfig
    objective = None  # No held-out loss ranks Q-functions: an untrained one has the least TD error.

    def __init__(self, config: DynaConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.actions, self.returns = DiscreteActions(schema), Scale()
        self.network = _Network(config, schema, self.actions.count)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.model = WorldModelLearner(WorldModelConfig(), schema)
        self.visited = VisitedPairs(config.buffer_size)
        self.optimizer = Optimizer(self.network.parameters(), config)
        self.lookahead = 0

    def prepare(self, dataset: Dataset) -> None:
        batches = sample(dataset, ("states", "returns_to_go"), self.device, gamma=self.config.gamma)
        self.network.layout.measure(self.network.layout.pack(batch["states"]) for batch in batches)
        self.returns.measure(batch["returns_to_go"] for batch in batches)
        self.target.load_state_dict(self.network.state_dict())
        if self.config.world_model is None:
            self.model.prepare(dataset)
        else:
            Run(self.config.world_model).load_weights(self.model)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return ThinnedBatches(dataset, FIELDS, self.config.batch_size, seed, self.device)

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        config, scalars = self.config, {}
        if config.world_model is None:
            rows = slice(
                self.model.config.batch_size if self.model.layout.is_grid else None
            )  # Grids are costly.
            scalars["model_loss"] = self.model.update(select(batch, rows))["loss"]
        self.visited.add(batch)

        scalars |= self._losses(batch)
        loss: Any = config.real_weight * (scalars["loss"] + scalars["td_error"])
        for simulated in plan(self.model, self.visited, config.planning_steps, config.batch_size):
            losses = self._losses(simulated)
            scalars["simulated_td_error"] = losses["td_error"]
            self._step(loss + config.simulated_weight * (losses["loss"] + losses["td_error"]))
            loss = 0
        if "simulated_td_error" not in scalars:
            self._step(loss)
        return {name: value.detach() for name, value in scalars.items()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        packed = self.network.layout.pack(states)
        if self.config.recipe == "reference":
            return self.network(packed)[0]
        logits, q = self._search(packed, self.lookahead)
        scores = (q - q.amax(dim=1, keepdim=True)) / self.returns.unit / TEMPERATURE
        off_log = scores.amin(dim=1, keepdim=True) - OFF_LOG_PENALTY + logits.log_softmax(dim=1)
        return torch.where(self._supported(logits, action_masks), scores, off_log)

    def values(self, states: States) -> torch.Tensor:
        self._require_q("has no values")
        return self._best(*self._search(self.network.layout.pack(states), self.lookahead), None)

    def look_ahead(self, steps: int) -> None:
        self._require_q("has no values to look ahead to")
        if not 0 <= steps <= 3:
            raise SettingError(
                f"lookahead is {steps}. Give 0 to 3, as the search tries every sequence of actions."
            )
        self.lookahead = steps

    def assess(self, dataset: Dataset) -> dict[str, float]:
        return {key: value for key, value in self.report(dataset).items() if key in ("accuracy", "td_error")}

    def report(self, dataset: Dataset) -> dict[str, Any]:
        """`accuracy` is that of the policy, which may leave the teacher on purpose."""
        acting = imitation.agreement(
            lambda *given: self.decide(*given)[None], self.actions, dataset, self.device
        )
        sums = [
            (self._losses(batch)["td_error"].item() * int(known(batch).sum()), int(known(batch).sum()))
            for batch in distinct_steps(dataset, FIELDS, self.device, keep="learnable")
        ]
        td_error = sum(total for total, _ in sums) / max(sum(count for _, count in sums), 1)
        return {key: value for key, value in acting.report().items() if key != "loss"} | {
            "td_error": td_error
        }

    def _losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Imitation and Q-learning on real or simulated transitions, under deep supervision."""
        latents, weights = self.network.core.supervised(self.network.layout.pack(batch["states"]))
        logits, q = self.network.heads(latents)  # [K, B, A]
        labels = imitation.teacher_labels(batch, self.actions)
        loss = weights @ labels.mean(labels.cross_entropy(logits))
        if self.config.recipe == "reference":
            return {"loss": loss, "td_error": torch.zeros_like(loss)}
        with torch.no_grad():
            next_logits, next_q = self.target.eval()(self.target.layout.pack(batch["next_states"]))
            ahead = self._best(next_logits, self.returns(next_q), batch.get("next_action_masks"))
            backup = self._backup(batch["rewards"], batch["terminations"].float(), ahead)
        taken = q.gather(2, self.actions.indices(batch["actions"]).expand(q.shape[:2])[..., None])[..., 0]
        errors = self.returns.error(self.returns(taken), backup) * known(batch)
        return {"loss": loss, "td_error": weights @ errors.sum(dim=1) / known(batch).sum().clamp(min=1)}

    def _step(self, loss: torch.Tensor) -> None:
        self.optimizer.step(loss)
        for target, online in zip(self.target.parameters(), self.network.parameters(), strict=True):
            target.lerp_(online.detach(), self.config.target_rate)

    def _search(self, packed: torch.Tensor, depth: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The teacher's logits and Q, [B, A]. Above depth 0, Q comes from trying each action in the model."""
        logits, q = self.network(packed)
        if depth == 0:
            return logits, self.returns(q)
        columns = []
        for index in torch.arange(self.actions.count, device=self.device):
            imagined = self.model.predict(packed, self.actions.actions(index.expand(len(packed))))
            ahead = self._best(*self._search(self.model.layout.snap(imagined.next_states), depth - 1), None)
            columns.append(self._backup(imagined.rewards, imagined.termination_logits.sigmoid(), ahead))
        return logits, torch.stack(columns, dim=1)

    def _backup(self, rewards: torch.Tensor, terminations: torch.Tensor, ahead: torch.Tensor) -> torch.Tensor:
        return rewards + self.config.gamma * (1 - terminations) * ahead

    def _best(self, logits: torch.Tensor, q: torch.Tensor, action_masks: torch.Tensor | None) -> torch.Tensor:
        return q.masked_fill(~self._supported(logits, action_masks), -math.inf).amax(dim=1)

    def _supported(self, logits: torch.Tensor, action_masks: torch.Tensor | None) -> torch.Tensor:
        """[B, A] bool: the legal actions that the log makes likely enough for their Q to be trusted."""
        legal = mask_logits(logits, action_masks)
        return legal - legal.amax(dim=1, keepdim=True) >= math.log(max(self.config.support, 1e-30))

    def _require_q(self, lack: str) -> None:
        if self.config.recipe == "reference":
            raise SettingError(f"A run of the reference recipe {lack}. Train with --recipe q.")


ALGORITHM = Dyna
