"""`Policy.act` as one module of tensors, and the inputs that it takes."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from rlkit_schemas import Box
from rlkit_schemas.fields import flatten
from rlkit_trainers.algorithm import PolicyAlgorithm
from rlkit_trainers.batches.sampling import select
from rlkit_trainers.inference.policy import Policy
from rlkit_trainers.networks.actions import DiscreteActions
from rlkit_trainers.play.history import History, each_part

Inputs = dict[str, Any]
"""A batch of each input by name, in the order in which a program takes them."""


def past_steps(algorithm: PolicyAlgorithm) -> int:
    """How many steps before the present one the policy reads."""
    return algorithm.history or (algorithm.context or 1) - 1


class Program(nn.Module):
    """From these inputs, in this order, to greedy actions. Only `states` is always among them.

    states            [B, ...], or a dict of such
    action_masks      [B, A] bool
    previous_states   [B, ...] for a history of 1, else [B, N, ...], oldest first
    previous_actions  [B, N, ...]   These four are a Decision Transformer's, whose previous_states are
    previous_rewards  [B, N]        always [B, N, ...]. It ignores what lies before an episode's start.
    step              [B], the steps that the episode has had
    earned            [B], the sum of their rewards
    """

    def __init__(self, algorithm: PolicyAlgorithm, names: list[str]) -> None:
        super().__init__()
        self.algorithm = algorithm

        def forward(*inputs: Any) -> torch.Tensor:
            return self._act(dict(zip(names, inputs, strict=True)))

        # torch.export names a program's inputs after these.
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.forward = forward

    def _act(self, inputs: Inputs) -> torch.Tensor:
        algorithm, states, masks = self.algorithm, inputs["states"], inputs.get("action_masks")
        if "step" in inputs:
            outputs = algorithm.decide_from(_windows(inputs))
        elif "previous_states" in inputs:
            outputs = algorithm.decide(each_part(_followed_by, inputs["previous_states"], states), masks)
        else:
            outputs = algorithm.decide(states, masks)
        if isinstance(algorithm.schema.action_space, Box):
            return outputs
        legal = outputs if masks is None else outputs.masked_fill(~masks, -torch.inf)
        return DiscreteActions(algorithm.schema).actions(legal.argmax(dim=1))


def _followed_by(past: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    return torch.cat([past[:, None] if past.ndim == present.ndim else past, present[:, None]], dim=1)


def _windows(inputs: Inputs) -> dict[str, Any]:
    """What `with_present` makes of histories."""
    actions, rewards = (
        inputs["previous_actions"],
        nn.functional.pad(inputs["previous_rewards"].float(), (0, 1)),
    )
    steps = inputs["step"][:, None] - torch.arange(actions.shape[1], -1, -1)
    since = torch.where(steps >= 0, rewards, 0).flip(1).cumsum(dim=1).flip(1)
    return {
        "states": each_part(_followed_by, inputs["previous_states"], inputs["states"]),
        "actions": torch.cat([actions, actions.new_zeros(actions.shape[0], 1, *actions.shape[2:])], dim=1),
        "step": steps.clamp(min=-1),
        "earned": inputs["earned"].float()[:, None] - since,
    }


def act_arguments(policy: Policy, inputs: Inputs) -> tuple[Any, ...]:
    """What asks the same of `Policy.act` as these NumPy inputs do of a program."""
    states, masks, previous = (inputs.get(name) for name in ("states", "action_masks", "previous_states"))
    if "step" not in inputs:
        return states, masks, previous
    return states, masks, None, [_history(policy, select(inputs, row)) for row in range(len(inputs["step"]))]


def _history(policy: Policy, row: Mapping[str, Any]) -> History:
    history, length = policy.new_history(), len(row["previous_rewards"])
    first = length - min(length, int(row["step"]))
    history.steps = int(row["step"]) - (length - first)
    history.total_reward = float(row["earned"] - row["previous_rewards"][first:].sum())
    for index in range(first, length):
        state = each_part(lambda part, index=index: part[index], row["previous_states"])
        history.add(state, row["previous_actions"][index], row["previous_rewards"][index])
    return history


def describe(arrays: Mapping[str, Any]) -> dict[str, str]:
    """By path, such as "float32 [B, 4]"."""
    return {
        path: f"{np.asarray(values).dtype} [{', '.join(['B', *map(str, values.shape[1:])])}]"
        for path, values in flatten(arrays).items()
    }
