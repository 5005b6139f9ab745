"""Spotting a reset inside an episode: a jump to a state that looks like a start.

A jump is a change of several features at once that neither a fitted model nor the steps around it explain.
Crashes and explosions jump too, so it must also be larger than those that lead elsewhere than to a start.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rlkit_data.checks.features import Features, Transitions, least_squares

_LEAST_STEPS = 30
_USUAL_SHARE = 0.7  # Of the steps. The model is fitted to these, as the others may be resets.
_SURPRISE = 4  # Times the largest usual residual.
_ISOLATION = 2  # Times the residuals of the steps before and after.
_QUANTA = 1.5  # Times the smallest change of a feature that moves in steps.
_LEAST_MISS = 0.02  # In standard deviations of the feature.
_LEAST_JUMP = 0.35
_SHARE_OF_RESET = 0.4  # Of the jump from a typical state to a start.
_MARGIN = 1.25  # Over the jumps that lead elsewhere than to a start.
_FEW_STARTS = 10
_LEAST_FORGETTING = 0.3  # A landing's distance from the state it left, by that from one that another left.
_START_DEVIATIONS = 4
_LEAST_PERIOD = 10
_ROUNDS = 3


@dataclass(frozen=True)
class _Region:
    """Where some states lie, feature by feature, with room for how few they are."""

    center: np.ndarray
    reach: np.ndarray

    @classmethod
    def around(cls, states: np.ndarray) -> "_Region":
        spread = states.std(axis=0) * (1 + 2 / len(states)) + 0.05 + 0.1 / len(states)
        return cls(states.mean(axis=0), _START_DEVIATIONS * spread)

    def holds(self, states: np.ndarray) -> np.ndarray:
        return (np.abs(states - self.center) <= self.reach).all(axis=1)


class HiddenResets:
    """Learns from the sample how states change and where episodes start."""

    def __init__(self, features: Features) -> None:
        self._least_jump = np.inf
        if not features.sample or features.starts.shape[1] < 2:  # One number may be a label, or wrap around.
            return
        inputs = np.concatenate([_inputs(one) for one in features.sample])
        changes = np.concatenate([one.changes for one in features.sample])
        known, starts = np.isfinite(changes).all(axis=1), features.starts
        inputs, changes, starts = inputs[known], changes[known], starts[np.isfinite(starts).all(axis=1)]
        if len(inputs) < max(_LEAST_STEPS, 3 * inputs.shape[1]) or not len(starts):
            return
        states = inputs[:, 1 : 1 + changes.shape[1]]
        landings = states + changes
        self._fit(inputs, changes, _Region.around(starts).holds(landings))

        jumps = self._jumps(inputs, changes)
        to_starts = self._jumps(inputs, changes, np.resize(starts, states.shape) - states)
        least = max(_LEAST_JUMP, _SHARE_OF_RESET * np.median(to_starts))
        self._starts = _Region.around(_with_landings(starts, states[jumps > least], landings[jumps > least]))
        elsewhere = jumps[~self._starts.holds(landings)]
        self._least_jump = max(least, _MARGIN * np.quantile(elsewhere, 0.999) if len(elsewhere) else 0)

    def found(self, steps: Transitions) -> np.ndarray:
        """[N] bool: whether the next state is the start of another episode."""
        if self._least_jump == np.inf:
            return np.zeros(len(steps.states), bool)
        found = self._starts.holds(steps.states + steps.changes)
        return (
            found & (self._jumps(_inputs(steps), steps.changes) > self._least_jump) if found.any() else found
        )

    def _fit(self, inputs: np.ndarray, changes: np.ndarray, suspects: np.ndarray) -> None:
        """Leaves out the steps that miss most, and at first the `suspects`, or it might learn resets."""
        misses, left_out = np.abs(changes), suspects & (suspects.mean() < 0.5)
        for _ in range(_ROUNDS):
            sizes = (misses / (np.quantile(misses, _USUAL_SHARE, axis=0) + _LEAST_MISS)).max(axis=1)
            usual = sizes <= max(np.quantile(sizes, _USUAL_SHARE), _SURPRISE)
            self._weights = least_squares(inputs[usual & ~left_out], changes[usual & ~left_out])
            misses, left_out = np.abs(changes - inputs @ self._weights), np.zeros_like(usual)
        least = np.maximum(_QUANTA * _quantum(changes), _LEAST_MISS)
        self._tolerance = np.maximum(_SURPRISE * np.quantile(misses, _USUAL_SHARE, axis=0), least)

    def _jumps(
        self, inputs: np.ndarray, changes: np.ndarray, instead: np.ndarray | None = None
    ) -> np.ndarray:
        """[N]: the mean log of how far the features miss their tolerance, without the one that misses most.

        With `instead`, it is what each step alone would score if it had that change.
        """
        expected = inputs @ self._weights
        around = np.pad(np.nan_to_num(np.abs(changes - expected)), ((1, 1), (0, 0)))
        tolerance = np.maximum(self._tolerance, _ISOLATION * (around[:-2] + around[2:]) / 2)
        steady = np.pad(np.nan_to_num(changes), ((1, 1), (0, 0)))
        changes = changes if instead is None else instead
        misses = np.minimum.reduce(
            [np.abs(changes - guess) for guess in (0, expected, steady[:-2], steady[2:])]
        )
        excess = np.log(np.maximum(misses / tolerance, 1))
        return (excess.sum(axis=1) - excess.max(axis=1)) / (excess.shape[1] - 1)


def cutting_advice(resets: Collection[np.ndarray]) -> str:
    """The fix, given the steps of each episode at which it starts again."""
    steps = np.concatenate([np.zeros(0, int), *resets])
    period = np.gcd.reduce(steps)
    if len(steps) > 1 and period >= _LEAST_PERIOD:
        return f"All are at multiples of {period} steps, so convert with `--time-limit {period} --replace`."
    return (
        "Name the flag that ends them, with `convert --map KEY=terminations --replace` or `KEY=truncations`, "
        "or cut episodes of one length with `--time-limit N`."
    )


def _inputs(steps: Transitions) -> np.ndarray:
    return np.hstack([steps.terms, np.nan_to_num(steps.actions)])


def _quantum(changes: np.ndarray) -> np.ndarray:
    """[F]: the smallest change of a feature that often rests, as counts and rounded values do; else 0."""
    rests = changes == 0
    return np.where(rests.mean(axis=0) > 0.1, np.abs(changes).min(axis=0, where=~rests, initial=1e30), 0)


def _with_landings(starts: np.ndarray, before: np.ndarray, landings: np.ndarray) -> np.ndarray:
    """A log with no ends has one start. Jumps show more, if they forget the state and land around it."""
    if len(starts) >= _FEW_STARTS or len(landings) < 2 or not _Region.around(landings).holds(starts).all():
        return starts
    own, others = (
        np.abs(landings - states).mean(axis=0)
        for states in (before, np.roll(before, len(before) // 2, axis=0))
    )
    forgets = (own + _LEAST_MISS >= _LEAST_FORGETTING * others).all()
    return np.concatenate([starts, landings]) if forgets else starts
