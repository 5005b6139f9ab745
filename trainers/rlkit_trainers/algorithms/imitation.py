"""Cross-entropy on the teacher's actions, and the accuracy that goes with it."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from rlkit_data import Dataset
from rlkit_schemas import Box, Schema
from rlkit_trainers.algorithm import Batch, States
from rlkit_trainers.batches.sampling import distinct_steps, known, require_steps
from rlkit_trainers.networks.actions import DiscreteActions, mask_logits

FIELDS = ("states", "teacher_actions", "action_masks", "action_known")


class Labels(NamedTuple):
    """What the teacher advises in each row of a batch.

    Attributes:
        usable: false where the log hides the action, or where its own mask forbids it.
    """

    indices: torch.Tensor
    usable: torch.Tensor
    action_masks: torch.Tensor | None

    def cross_entropy(self, logits: torch.Tensor) -> torch.Tensor:
        """[..., *rows] from logits [..., *rows, A]: over the legal actions only, and 0 in unusable rows."""
        log_probabilities = mask_logits(logits, self.action_masks).log_softmax(dim=-1)
        chosen = log_probabilities.gather(-1, self.indices.expand(logits.shape[:-1])[..., None])[..., 0]
        return torch.where(self.usable, -chosen, 0)

    def hits(self, logits: torch.Tensor) -> torch.Tensor:
        """[..., *rows] bool: whether the teacher's action is the one best legal action."""
        return (rivals(logits, self.action_masks, self.indices) == 0) & self.usable

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        """[...] from [..., *rows] that are 0 in unusable rows: their mean over the usable ones."""
        return values.flatten(-self.usable.ndim).sum(dim=-1) / self.usable.sum().clamp(min=1)


def rivals(scores: torch.Tensor, action_masks: torch.Tensor | None, indices: torch.Tensor) -> torch.Tensor:
    """[..., *rows]: how many other legal actions score at least as much as the one at `indices`.

    An action is among the k best if it has fewer than k rivals, so a tie is no hit.
    """
    places = indices.expand(scores.shape[:-1])[..., None]
    unbeaten = ~(scores < scores.gather(-1, places))
    legal = unbeaten if action_masks is None else unbeaten & action_masks
    return legal.scatter(-1, places, False).sum(dim=-1)


def teacher_labels(batch: Batch, actions: DiscreteActions) -> Labels:
    indices, masks = actions.indices(batch["teacher_actions"]), batch.get("action_masks")
    usable = known(batch)
    if masks is not None:
        usable = usable & masks.gather(-1, indices[..., None])[..., 0]
    return Labels(indices, usable, masks)


class Agreement(NamedTuple):
    """How well each of K sets of logits predicts the teacher, over `steps` distinct steps."""

    accuracies: list[float]
    losses: list[float]
    commonest_action_accuracy: float
    steps: int

    def metrics(self) -> dict[str, float]:
        return {"accuracy": self.accuracies[-1], "loss": self.losses[-1]}

    def report(self) -> dict[str, float]:
        return self.metrics() | {
            "commonest_action_accuracy": self.commonest_action_accuracy,
            "steps": self.steps,
        }


def likeness(
    decide: Callable[[States, torch.Tensor | None], torch.Tensor],
    schema: Schema,
    dataset: Dataset,
    device: torch.device,
) -> dict[str, float]:
    """How near a policy comes to the teacher: `accuracy` and `loss`, or if continuous, `action_error`."""
    if not isinstance(schema.action_space, Box):
        return agreement(decide, DiscreteActions(schema), dataset, device).metrics()
    errors = [
        (decide(batch["states"], None) - batch["teacher_actions"])[known(batch)]
        for batch in distinct_steps(dataset, FIELDS, device)
    ]
    require_steps(sum(map(len, errors)), "a known action")
    return {"action_error": torch.cat(errors).square().mean().item()}


def agreement(
    logits: Callable[[States, torch.Tensor | None], torch.Tensor],
    actions: DiscreteActions,
    dataset: Dataset,
    device: torch.device,
) -> Agreement:
    """Compare `logits(states, action_masks)`, [K, B, A] or [B, A], with the teacher on distinct states."""
    hits, losses, advised = [], [], []
    for batch in distinct_steps(dataset, FIELDS, device):
        labels = teacher_labels(batch, actions)
        predicted = logits(batch["states"], labels.action_masks)
        predicted = predicted if predicted.ndim == 3 else predicted[None]
        hits.append(labels.hits(predicted).sum(dim=-1))
        losses.append(labels.cross_entropy(predicted).sum(dim=-1))
        advised.append(labels.indices[labels.usable])
    steps = require_steps(sum(map(len, advised)), "a known and legal action")
    return Agreement(
        accuracies=[count / steps for count in torch.stack(hits).sum(dim=0).tolist()],
        losses=(torch.stack(losses).sum(dim=0) / steps).tolist(),
        commonest_action_accuracy=int(torch.cat(advised).bincount().max()) / steps,
        steps=steps,
    )
