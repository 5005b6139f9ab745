"""Spotting actions that were logged a row early or late.

A state's change is regressed on the state and on one of three actions: the row's own, or a neighbour's. In a
sound log the row's own explains it best. A shift is +1 where the next row's does, so that actions are late.

A policy is the trap: its next action follows from the next state, and so tells of the change without causing
it. A cause shows in the two states together, far better than in either alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlkit_data.checks.features import Features, Transitions, least_squares
from rlkit_data.checks.legality import further_forbidden
from rlkit_data.dataset import Dataset
from rlkit_data.episode import Episode
from rlkit_data.system.wording import counted

EARLY, LATE = -1, 1
_SHIFTS = (0, LATE, EARLY)

# Of what the row's own action leaves unexplained of a change, to what the neighbour's does. Episodes that
# were picked because a shift fits them have to show more.
_LEAST_RATIO, _LEAST_PICKED_RATIO = 1.25, 2.5
_LEAST_CAUSE = 2  # Of what either state alone leaves unexplained of an action, to what both states do.
_MOST_DISSENT = 0.25  # What the row's own action still adds in any feature, by the gain; as log-ratios.
_LEAST_EVIDENCE, _LEAST_EPISODE_EVIDENCE = 20, 6  # In nats.
_LEAST_FREEDOM = 8  # Rows beyond the number of weights.
_FLOOR, _ACTION_FLOOR = 1e-4, 5e-3  # The share of a variance below which residuals count as equal.
_JUDGED_STEPS, _GROUP_STEPS = 500, 30_000  # Of each episode, and of all that share a shift.
_ROUNDS = 3


@dataclass(frozen=True)
class Shifted:
    """`ratio` is how many times less the right action leaves unexplained than the logged one."""

    shift: int
    ratio: float
    episodes: list[int]

    def advice(self) -> str:
        where = f"In {counted(len(self.episodes), 'episode')}, first in episode {self.episodes[0]},"
        evidence = f"leaves {self.ratio:,.1f} times less of a state's change unexplained than the row's own"
        if self.shift == LATE:
            return (
                f"{where} the actions look a row late: the next row's {evidence}. If a row has the action "
                "that led into its state, convert those files with `--layout leading --replace`."
            )
        return (
            f"{where} the actions look a row early: the previous row's {evidence}. Unless actions really "
            "take a step to work, convert those files with `--layout steps --replace`, or fix the logger."
        )


class _Seen(NamedTuple):
    source: str
    best: int  # The shift that fits the episode best.
    is_clear: bool
    forbidden: dict[int, int]  # By shift, how many more of its actions the masks would forbid.


class ShiftedActions:
    """Learns one model of the changes from the sample, and asks of each episode which shift fits it."""

    def __init__(self, dataset: Dataset, features: Features) -> None:
        self._schema = dataset.schema
        self._least_evidence = _LEAST_EPISODE_EVIDENCE + np.log(max(len(dataset), 1))
        self._model: _Model | None = None
        self._seen: list[_Seen] = []
        if not features.sample:
            return
        self._columns = _Columns(features.sample)
        if sample := [rows for rows in map(self._columns.rows, features.sample) if len(rows)]:
            rows, lengths = np.concatenate(sample), list(map(len, sample))
            models = (_Model(self._columns, rows, lengths, shift) for shift in _SHIFTS)
            self._model = min(models, key=lambda model: model.unexplained)
            # Of the sample, and of the episodes that clearly have each shift.
            self._overall = _products(rows)
            self._groups = {shift: np.zeros_like(self._overall) for shift in (LATE, EARLY)}

    def see(self, episode: Episode, steps: Transitions) -> None:
        """Call it for each episode in order, with its first transitions."""
        if self._model is None:
            return
        rows = self._columns.rows(steps, _JUDGED_STEPS)
        shift, evidence = self._model.judge(rows)
        is_clear = evidence >= self._least_evidence
        forbidden = {other: further_forbidden(episode, self._schema, other) for other in self._groups}
        self._seen.append(_Seen(str(episode.metadata.get("source")), shift, is_clear, forbidden))
        if is_clear and shift and self._groups[shift][0, 0, 0] < _GROUP_STEPS:
            self._groups[shift] += _products(rows)

    def verdict(self) -> list[Shifted]:
        found = []
        for shift in (LATE, EARLY) if self._model else ():
            overall = _ratio(self._columns, self._overall, shift, _LEAST_RATIO)
            ratio = _ratio(self._columns, self._groups[shift], shift, _LEAST_PICKED_RATIO) or overall
            episodes = self._episodes(shift, bool(overall)) if ratio else []
            # Rules that follow from the next state narrow the next action, as after a forced switch.
            if ratio and episodes and sum(self._seen[index].forbidden[shift] for index in episodes) <= 0:
                found.append(Shifted(shift, ratio, episodes))
        return found

    def _episodes(self, shift: int, overall: bool) -> list[int]:
        """One that is not clear goes with the clear ones of its file, or else of all files, if they agree."""
        by_source: dict[str, set[int]] = defaultdict(set)
        for seen in self._seen:
            if seen.is_clear:
                by_source[seen.source].add(seen.best)
        everywhere = set().union(*by_source.values()) or ({shift} if overall else set())

        def has_shift(seen: _Seen) -> bool:
            votes = by_source.get(seen.source, everywhere)
            return seen.best == shift if seen.is_clear or len(votes) != 1 else shift in votes

        return [index for index, seen in enumerate(self._seen) if has_shift(seen)]


class _Columns:
    """A row has the terms of the state and of the next, the change, and the action under each shift."""

    def __init__(self, sample: Sequence[Transitions]) -> None:
        one = sample[0]
        ends = np.cumsum(
            [part.shape[1] for part in (one.terms, one.next_terms, one.changes, *[one.actions] * 3)]
        )
        self.state, self.next_state, self.change, *actions = np.split(np.arange(ends[-1]), ends[:-1])
        self.action = dict(zip((EARLY, 0, LATE), actions, strict=True))
        sizes = np.abs(np.nan_to_num(np.concatenate([one.changes for one in sample])))
        usual = np.quantile(sizes, 0.9, axis=0)
        self._largest = np.where(usual > 0, 4 * usual, np.inf)  # A reset or a crash would swamp the rest.

    def rows(self, steps: Transitions, most: int | None = None) -> np.ndarray:
        parts = [part[:most][1:-1] for part in (steps.terms, steps.next_terms, steps.changes)]
        changes, actions = parts[-1], steps.actions[:most]
        rows = np.hstack([*parts, actions[:-2], actions[1:-1], actions[2:]])
        return rows[np.isfinite(rows).all(axis=1) & (np.abs(changes) <= self._largest).all(axis=1)]


class _Model:
    """Fitted in turns with each episode's shift, starting from one shift for all."""

    def __init__(self, columns: _Columns, rows: np.ndarray, lengths: list[int], shift: int) -> None:
        self._columns = columns
        states, changes = rows[:, columns.state], rows[:, columns.change]
        floor = _FLOOR * changes.var(axis=0) + 1e-30
        without = (changes - states @ least_squares(states, changes)).var(axis=0) + floor
        options = np.stack([rows[:, columns.action[shift]] for shift in _SHIFTS])
        chosen = np.full(len(lengths), _SHIFTS.index(shift))
        for _ in range(_ROUNDS):
            inputs = np.hstack([states, options[np.repeat(chosen, lengths), np.arange(len(rows))]])
            weights = least_squares(inputs, changes)
            left = (changes - inputs @ weights).var(axis=0) + floor
            self.unexplained = float((left / without).min())
            # The features that answer to actions most.
            self._telling = np.flatnonzero(left / without <= max(self.unexplained**0.5, self.unexplained))
            self._weights, self._variances = weights[:, self._telling], left[self._telling]
            chosen = np.add.reduceat(self._errors(rows), np.cumsum([0, *lengths[:-1]]), axis=1).argmin(axis=0)

    def judge(self, rows: np.ndarray) -> tuple[int, float]:
        """The shift that fits an episode best, and the log-likelihood by which it beats the next."""
        errors = self._errors(rows).sum(axis=1)
        best, second = np.sort(errors)[:2]
        return _SHIFTS[errors.argmin()], (second - best) / 2 / max(best / max(len(rows), 1), 1)

    def _errors(self, rows: np.ndarray) -> np.ndarray:
        """[shifts, N]: mean squares, which are about 1 for the right shift."""
        columns, size = self._columns, len(self._columns.state)
        rest = rows[:, columns.change[self._telling]] - rows[:, columns.state] @ self._weights[:size]
        effects = np.stack([rows[:, columns.action[shift]] for shift in _SHIFTS]) @ self._weights[size:]
        return ((rest - effects) ** 2 / self._variances).mean(axis=2)


def _products(rows: np.ndarray) -> np.ndarray:
    """[2, columns, columns]: sums over the rows, and over their differences. They serve any regression."""
    return np.stack([part.T @ part for part in (rows, np.diff(rows, axis=0))])


def _ratio(columns: _Columns, sums: np.ndarray, shift: int, least: float) -> float | None:
    """How many times less a shifted action leaves unexplained, if the rows with these products confirm it."""
    (products, of_differences), count = sums, sums[0, 0, 0]
    freedom = count - 2 * len(columns.state) - len(columns.action[0])
    if freedom < _LEAST_FREEDOM:
        return None
    pick = np.eye(len(products))
    state, next_state, change = pick[:, columns.state], pick[:, columns.next_state], pick[:, columns.change]
    own, neighbour = pick[:, columns.action[0]], pick[:, columns.action[shift]]

    def regress(
        outputs: np.ndarray, *inputs: np.ndarray, floor: float = _FLOOR
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the residual variances. Every column here is a combination of those of a row."""
        given = np.hstack(inputs)
        weights, _, rank, _ = np.linalg.lstsq(given.T @ products @ given, given.T @ products @ outputs, 1e-10)
        residuals = outputs - given @ weights
        left = np.diag(residuals.T @ products @ residuals)
        total = np.diag(outputs.T @ products @ outputs) - (products[0] @ outputs) ** 2 / count
        return weights, (left.clip(0) + floor * total.clip(0)) / (count - rank) + 1e-20

    weights, left = regress(change, state, neighbour)
    own_weights, own_left = regress(change, state, own)
    gains = np.log(own_left / left)
    feature, gain = gains.argmax(), gains.max()
    # A smooth residual is worth fewer rows. Durbin and Watson's statistic is 2 for one that is white noise.
    residual = change[:, feature] - np.hstack([state, own]) @ own_weights[:, feature]
    roughness = residual @ of_differences @ residual / (own_left[feature] * count)
    if gain < np.log(least) or freedom * min(roughness / 2, 1) * gain / 2 < _LEAST_EVIDENCE:
        return None
    if np.log(left / regress(change, state, neighbour, own)[1]).max() > _MOST_DISSENT * gain:
        return None
    effects = np.column_stack(
        [action @ weights[len(columns.state) :, feature] for action in (neighbour, own)]
    )
    first, second, both = (
        regress(effects, *inputs, floor=_ACTION_FLOOR)[1]
        for inputs in ([state], [next_state], [state, next_state])
    )
    cause, own_cause = np.minimum(first, second) / both
    return float(np.exp(gain)) if cause >= _LEAST_CAUSE * max(own_cause, 1) else None
