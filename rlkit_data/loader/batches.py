"""From items to the contents of batches: which rows of which columns make each key.

Python's overhead outweighs copying small rows, so this works on a bundle of equally shaped batches at once.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from rlkit_data.episode import ABSENT_FILL, END_FLAGS
from rlkit_data.errors import RlkitError
from rlkit_data.loader.column import Column
from rlkit_data.loader.items import Items
from rlkit_data.loader.options import LoaderOptions
from rlkit_data.loader.order import STEP_BITS
from rlkit_data.loader.pools import RETURNS_TO_GO, Pool
from rlkit_data.view import View
from rlkit_schemas import FieldSpec
from rlkit_schemas.fields import root

_NEXT = ("next_states", "next_action_masks")
_LOOKAHEAD = ("has_next", "discounts")


@dataclass(frozen=True, eq=False)
class Rows:
    """A gather that is yet to be done. `blocks` and `rows` have the leading shape of its result."""

    column: Column
    blocks: np.ndarray
    rows: np.ndarray

    def __getitem__(self, batch: int) -> "Rows":
        return Rows(self.column, self.blocks[batch], self.rows[batch])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape + self.column.shape

    def gather(self, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(self.shape, self.column.dtype) if out is None else out
        return self.column.gather(self.blocks.ravel(), self.rows.ravel(), out)


class BatchPlan:
    """The keys of a loader's batches, by path, and the stored fields that they need."""

    def __init__(self, view: View, items: Items, options: LoaderOptions) -> None:
        fields = view.snapshot.manifest.schema.fields
        usable = [
            p for p, spec in fields.items() if not spec.irregular and (p in ABSENT_FILL or not view.lacks(p))
        ]
        following = [f"next_{path}" for path in usable if f"next_{root(path)}" in _NEXT] + list(_LOOKAHEAD)
        if options.fields is None:
            self.paths = usable + following if items.kind == "transitions" else usable
        else:
            self.paths = _chosen(view, options.fields, [*usable, *following, RETURNS_TO_GO])
        self.items, self.options = items, options
        self.actions_alias = all(s.fields["teacher_actions"] == s.fields["actions"] for s in view.segments)
        stored = {source for path in self.paths for source in self._sources(path)}
        if options.n_step > 1:
            stored.add("terminations")
        specs = {**fields, RETURNS_TO_GO: FieldSpec("float32")}
        self.specs = {path: spec for path, spec in specs.items() if path in stored}

    def _sources(self, path: str) -> tuple[str, ...]:
        if root(path) in _NEXT:
            return (path.removeprefix("next_"),)
        special = {"dones": END_FLAGS[:2], "discounts": END_FLAGS[:1], "has_next": ()}
        return (
            ("actions",) if path == "teacher_actions" and self.actions_alias else special.get(path, (path,))
        )


def _chosen(view: View, names: Collection[str], paths: list[str]) -> list[str]:
    names = [names] if isinstance(names, str) else names
    known = list(dict.fromkeys(map(root, paths)))
    for name in names:
        if name not in (*known, "episode", "step", "masks"):
            stored = view.snapshot.manifest.schema.paths(name)
            cause = "is not an array in every episode" if stored else "is not a field or batch key"
            raise RlkitError(
                f"{view.snapshot.storage.url}: '{name}' {cause}. Choose from: {', '.join(known)}."
            )
    return [path for path in paths if root(path) in names]


class Bundle:
    """`packed` holds items as [batches, B]. Each of `contents` starts with those axes too."""

    def __init__(self, plan: BatchPlan, table: np.ndarray, pool: Pool, packed: np.ndarray) -> None:
        self.plan, self.pool, self.options = plan, pool, plan.options
        self.episode, self.step = packed >> STEP_BITS, packed & (1 << STEP_BITS) - 1
        if plan.items.kind != "transitions":
            lengths = table[self.episode, 2][..., None]
            length = plan.items.length if plan.items.kind == "sequences" else lengths.max()
            steps = self.step[..., None] + np.arange(length)
            self.episode = self.episode[..., None].repeat(length, axis=-1)
            self.step = np.where(steps < lengths, steps, -1)
        self._place(table, np.array([self.options.n_step]))
        if self.options.n_step > 1:
            ended = self._window("terminations")
            self._place(table, np.where(ended.any(axis=-1), ended.argmax(axis=-1) + 1, self.span).ravel())

    def contents(self) -> Mapping[str, np.ndarray | Rows]:
        contents = {path: self._content(path) for path in self.plan.paths}
        padding = {} if self.plan.items.kind == "transitions" else {"masks": self.step >= 0}
        return contents | padding | {"episode": self.episode, "step": self.step}

    def _content(self, path: str) -> np.ndarray | Rows:
        options = self.options
        match root(path):
            case "states" if options.frame_stack:
                return self._stacked(path, self.row, 0)
            case "next_states" if options.frame_stack:
                return self._stacked(path.removeprefix("next_"), self.next_row, self.span * self.has_next)
            case "next_states" | "next_action_masks":
                return Rows(self.pool[path.removeprefix("next_")], self.block, self.next_row)
            case "teacher_actions" if self.plan.actions_alias:
                return Rows(self.pool["actions"], self.block, self.row)
            case "rewards" if options.n_step > 1:
                rewards = self._window("rewards")
                return (
                    (rewards * options.gamma ** np.arange(rewards.shape[-1]))
                    .sum(axis=-1)
                    .astype(rewards.dtype)
                )
            case "terminations":
                return self._terminations
            case "truncations":
                return self._truncations
            case "dones":
                return self._terminations | self._truncations
            case "has_next":
                return self.has_next
            case "discounts":
                powers = np.append(0, options.gamma ** np.arange(1.0, self.span.max() + 1)).astype(np.float32)
                return powers.take(self.span * ~self._terminations)
        return Rows(self.pool[path], self.block, self.row)

    @cached_property
    def _terminations(self) -> np.ndarray:
        return Rows(self.pool["terminations"], self.block, self._last_row).gather()

    @cached_property
    def _truncations(self) -> np.ndarray:
        return Rows(self.pool["truncations"], self.block, self._last_row).gather()

    @cached_property
    def _last_row(self) -> np.ndarray:
        return self.row if self.options.n_step == 1 else self.row + np.maximum(self.span - 1, 0)

    def _place(self, table: np.ndarray, spans: np.ndarray) -> None:
        places = _locate(table, self.episode.ravel(), self.step.ravel(), spans)
        self.block, self.row, self.span, self.next_row, self.has_next = (
            a.reshape(self.step.shape) for a in places
        )

    def _window(self, path: str) -> np.ndarray:
        """[..., longest span]: a field over the steps that are summed, then zeros."""
        ahead = np.arange(self.span.max())
        return self._spread(
            path, np.where(ahead < self.span[..., None], self.row[..., None] + ahead, -1)
        ).gather()

    def _stacked(self, path: str, newest: np.ndarray, ahead: np.ndarray | int) -> Rows:
        """The states that lead up to the one `ahead` steps on, which lies in row `newest`."""
        back = np.arange(self.options.frame_stack or 1)[::-1]
        rows = (self.row - self.step)[..., None] + np.maximum((self.step + ahead)[..., None] - back, 0)
        rows[..., -1] = newest
        rows[self.step < 0] = -1
        return self._spread(path, rows)

    def _spread(self, path: str, rows: np.ndarray) -> Rows:
        return Rows(self.pool[path], self.block[..., None].repeat(rows.shape[-1], axis=-1), rows)


@numba.njit(nogil=True, cache=True)
def _locate(
    table: np.ndarray, episodes: np.ndarray, steps: np.ndarray, spans: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each step's block and row, how many steps it sums, the row of its next state, and whether it has one.

    `spans` is the most to sum, for each step or one for all. Step -1 is padding: row -1, and no steps.
    """
    blocks, rows, summed, next_rows = np.empty((4, len(steps)), np.int64)
    has_next = np.empty(len(steps), np.bool_)
    for i in range(len(steps)):
        episode, step = episodes[i], steps[i]
        first, length, final = table[episode, 1], table[episode, 2], table[episode, 3]
        blocks[i] = table[episode, 0]
        if step < 0:
            rows[i], summed[i], next_rows[i], has_next[i] = -1, 0, -1, False
            continue
        # A truncated episode with no final state can be followed only to its last logged state.
        reach = length - 1 + ((final >= 0) | table[episode, 4])
        span = max(1, min(spans[i if len(spans) > 1 else 0], reach - step))
        rows[i], summed[i] = first + step, span
        if step + span < length:
            next_rows[i], has_next[i] = first + step + span, True
        else:
            next_rows[i], has_next[i] = final if final >= 0 else first + step, final >= 0
    return blocks, rows, summed, next_rows, has_next
