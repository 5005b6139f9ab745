"""Episodes of the policy in a model of the log, where that model is all but exact.

Fitted on the logger's states alone, Q misses what builds up slowly under another policy, such as a swing that
grows: it settles on values that are consistent wherever the log is dense. Steps from where the policy would
go mend that.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from rlkit_trainers.evaluation.ensemble import BATCH_SIZE, MEMBERS, Ensemble
from rlkit_trainers.evaluation.steps import ComparedSteps
from rlkit_trainers.networks.standardiser import Standardiser

EPISODES, LENGTH = 32, 300  # For each member.
MAX_ERROR = 0.01  # The share of the variance of a step's outcome that the model may leave unexplained.


def imagine(
    steps: ComparedSteps, episode_weights: np.ndarray, updates: int, rng: np.random.Generator
) -> ComparedSteps | None:
    """EPISODES of each member's model in turn. None if the policy cannot play there, or the model errs."""
    if steps.act is None or not (ongoing := steps.usable & ~steps.terminations).any():
        return None
    states = steps.states[: len(steps.actions)]
    inputs, ends = torch.cat([states, steps.actions], dim=1), torch.from_numpy(steps.terminations)
    changes = steps.states[steps.following] - states
    outcomes = torch.cat([changes, torch.from_numpy(steps.rewards).float()[:, None]], dim=1)
    scale, model = Standardiser(outcomes.shape[1]), Ensemble(inputs.shape[1], outcomes.shape[1] + 1)
    scale.measure_rows(outcomes[ongoing])
    targets, known = scale.normalise(outcomes), torch.ones_like(outcomes)
    known[ends, :-1] = 0  # No state follows a termination.
    draws, errors = steps.draw(episode_weights, BATCH_SIZE, rng), []

    def loss() -> torch.Tensor:
        rows = torch.from_numpy(next(draws))
        predicted = model(inputs[rows])
        error = ((predicted[..., :-1] - targets[rows]) * known[rows]).square().mean(dim=(0, 1))
        errors.append(error.detach())
        return error.mean() + nn.functional.binary_cross_entropy_with_logits(
            predicted[..., -1], ends[rows].float()
        )

    model.fit(loss, updates, "modelling the log")
    if torch.stack(errors[-20:]).mean(dim=0).max() > MAX_ERROR:
        return None
    return _play(steps, model, scale, rng)


def _play(
    steps: ComparedSteps, model: Ensemble, scale: Standardiser, rng: np.random.Generator
) -> ComparedSteps:
    assert steps.act is not None
    count, (low, high) = MEMBERS * EPISODES, steps.states.aminmax(dim=0)
    state = steps.states[rng.choice(steps.starts, count)]
    alive = torch.ones(count, dtype=torch.bool)
    rows: list[tuple[torch.Tensor, ...]] = []
    while len(rows) < LENGTH and alive.any():
        action = steps.act(state)
        predicted = model(torch.cat([state, action], dim=1).view(MEMBERS, EPISODES, -1)).flatten(0, 1)
        outcome, ended = scale.restore(predicted[:, :-1]), predicted[:, -1].sigmoid().bernoulli().bool()
        rows.append((alive, state, action, outcome[:, -1], ended))
        state, alive = (state + outcome[:, :-1]).clamp(low, high), alive & ~ended
    played, *columns = (torch.stack(column, dim=1) for column in zip(*rows, strict=True))
    states, actions, rewards, terminations = (column[played] for column in columns)
    episode, step = played.numpy().nonzero()
    following = np.arange(1, len(step) + 1)
    following[np.append(step[1:] == 0, True)] = len(step) + np.arange(count)
    return replace(
        steps,
        states=torch.cat([states, state]),
        actions=actions,
        own_actions=torch.cat([actions, steps.act(state)]),
        rewards=rewards.double().numpy(),
        terminations=terminations.numpy(),
        following=following,
        usable=np.ones(len(step), bool),
        episode=episode,
        step=step,
    )
