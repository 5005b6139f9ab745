"""What all of d3rlpy's algorithms share when `fit` trains them."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar

import torch
from torch import nn

from rlkit_data import Dataset
from rlkit_data.errors import DivergenceError, SettingError, UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers import distributed
from rlkit_trainers.algorithm import Batch, PolicyAlgorithm, States
from rlkit_trainers.algorithms import imitation
from rlkit_trainers.algorithms.d3rlpy import settings
from rlkit_trainers.algorithms.d3rlpy.factories import Encoders, Optimizers, OwnEncoders, Stepper
from rlkit_trainers.batches.sampling import known, sample, scan, select, to_tensors
from rlkit_trainers.networks.actions import ContinuousActions, DiscreteActions, any_actions
from rlkit_trainers.networks.states import StateLayout


class Learner(PolicyAlgorithm):
    """Holds d3rlpy's networks as submodules, so that they are saved and moved like any others.

    d3rlpy sees packed states, discrete actions numbered from 0, and continuous ones from -1 to 1.

    Attributes:
        kind: of the actions, "discrete" or "continuous".
        impl: d3rlpy's object with the losses.
        updates: how many there have been, by which d3rlpy times its target networks.
    """

    variants: ClassVar[settings.Variants]
    config: settings.LearnerConfig
    objective: str | None = None  # Agreeing with a log does not make a policy good.
    takes_network = True
    updates: torch.Tensor

    def __init__(self, config: settings.LearnerConfig, schema: Schema, **more: Any) -> None:
        super().__init__(config, schema)
        self.layout, self.actions = StateLayout(schema), any_actions(schema)
        self.kind = kind = "discrete" if isinstance(self.actions, DiscreteActions) else "continuous"
        if (variant := self.variants.present.get(kind)) is None:
            raise UnsuitableError(
                f"field 'actions' is {kind}, but d3rlpy has this algorithm only for {self.variants} actions. "
                "Train d3rlpy:cql or d3rlpy:bcq, which take both."
            )
        if stray := settings.for_the_other(config, self.variants, variant):
            raise SettingError(f"{self.name} has no setting {stray[0]!r} for {kind} actions. Leave it out.")
        self.config = config = settings.complete(config, self.variants, variant)
        encoders = partial(Encoders, self.layout, schema, config.hidden, config.layers)
        factories = {
            "encoder_factory": encoders(),
            "critic_encoder_factory": encoders(layer_norm=getattr(config, "layer_norm", False)),
            "optim_factory": Optimizers(config),
        }
        parts = {
            f.name: made for f in fields(variant) for end, made in factories.items() if f.name.endswith(end)
        }
        if config.make_network is not None:  # A critic of continuous actions reads them too, and stays ours.
            own = OwnEncoders(self.layout, schema, config.make_network)
            roles = {
                "encoder_factory",
                "actor_encoder_factory",
                *["critic_encoder_factory"] * (kind == "discrete"),
            }
            parts |= dict.fromkeys(parts.keys() & roles, own)
        algorithm = variant(**settings.arguments(config, variant), **parts, **more).create()
        algorithm.create_impl(self.layout.shape, self.actions.count)
        self.d3rlpy_config: Any = algorithm.config
        self._impl: Any = algorithm.impl
        self.networks = nn.ModuleDict(self._impl.modules.get_torch_modules())
        OwnEncoders.remove_heads(self.networks)
        for name, part in vars(self._impl.modules).items():
            if isinstance(part, Stepper):
                setattr(self, name, part.optimizer)
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))

    @property
    def impl(self) -> Any:
        self._impl._device = str(self.device)  # Where it draws noise. `to` has no other way to tell it.
        return self._impl

    def prepare(self, dataset: Dataset) -> None:
        self.layout.measure(self.layout.pack(b["states"]) for b in sample(dataset, ["states"], self.device))
        if isinstance(self.actions, ContinuousActions):
            _span_bounds(self.actions, dataset)

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        if "action_known" in batch:
            rows = known(batch).reshape(len(batch["step"]), -1)[:, -1]
            if not all(distributed.from_all(bool(rows.any()))):
                return {}
            batch = select(batch, rows)
        with _nan_as_divergence():
            scalars = self.learn(batch)
        self.updates += 1
        return {name: torch.tensor(value) for name, value in scalars.items()}

    def decide(self, states: States, action_masks: torch.Tensor | None) -> torch.Tensor:
        if (packed := self.layout.pack(states)).shape[0] == 0:  # d3rlpy's networks cannot reshape that.
            discrete = isinstance(self.actions, DiscreteActions)
            return packed.new_zeros(0, *([self.actions.count] if discrete else self.actions.shape))
        with _nan_as_divergence():
            return self.choose(packed, action_masks)

    @abstractmethod
    def choose(self, packed: torch.Tensor, action_masks: torch.Tensor | None) -> torch.Tensor:
        """`decide`, for at least one packed state."""

    @abstractmethod
    def learn(self, batch: Batch) -> dict[str, float]:
        """One of d3rlpy's updates, on rows whose action is known."""

    def numbered(self, actions: torch.Tensor) -> torch.Tensor:
        """Logged actions [..., *shape] as d3rlpy takes them: [..., 1] or [..., A], as floats."""
        if isinstance(self.actions, DiscreteActions):
            return self.actions.indices(actions)[..., None].float()
        leading = actions.shape[: actions.ndim - len(self.actions.shape)]
        return self.actions.features(actions).clamp(-1, 1).reshape(*leading, -1)

    def assess(self, dataset: Dataset) -> dict[str, float]:
        return imitation.likeness(self.decide, self.schema, dataset, self.device)


@contextmanager
def _nan_as_divergence() -> Iterator[None]:
    """torch's distributions meet a NaN before the optimizer can."""
    try:
        yield
    except ValueError as error:
        if "found invalid values" not in str(error):
            raise
        raise DivergenceError("the policy's output is NaN or infinite") from None


def _span_bounds(actions: ContinuousActions, dataset: Dataset) -> None:
    """Make -1 and 1 stand for the bounds, or where none are declared, for the extremes that were logged."""
    extremes = []
    for batch in scan(dataset, ["actions", "teacher_actions", "action_known"]):
        tensors = to_tensors(batch, actions.bounds.device)
        for name in ("actions", "teacher_actions"):
            if len(rows := tensors[name][known(tensors)].float().reshape(-1, actions.count)):
                extremes += rows.aminmax(dim=0)
    if not extremes:
        raise UnsuitableError("it has no step with a known action.")
    logged = torch.stack(torch.stack(extremes).aminmax(dim=0))
    low, high = torch.where(actions.bounds.isfinite(), actions.bounds, logged)
    actions.set_scale((low + high) / 2, (high - low) / 2)
