"""RLlib's sample batches: each holds some rows of one table as columns, and episodes run across them."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.packed import is_packed, unpacked
from rlkit_converters.reading.containers.tables.cells import Block, Cells
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.records import Items
from rlkit_converters.reading.tables.steps import read_steps
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode.arrays import step_count
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten

Records = Callable[[], Iterator[tuple[int, int, dict[str, Any]]]]
"""Reads the batches from the start, each after the number and the length of its line."""


def is_batch(record: Mapping[str, Any]) -> bool:
    return record.get("type") in ("SampleBatch", "MultiAgentBatch") or isinstance(record.get("eps_id"), list)


def read_batches(path: Path, records: Records, options: ReadOptions, budget: Budget) -> Items:
    is_even: dict[str, bool] = {}  # The memory of a recurrent network has a row for each sequence.
    for batch in (batch for _, _, record in records() for batch in _by_policy(record)):
        count = step_count(batch.get("eps_id"))
        for name, column in batch.items():
            is_even[name] = is_even.get(name, True) and (not count or step_count(column) in (None, count))
    names = [name for name in is_even if is_even[name]]

    def blocks() -> Iterator[Block]:
        for line, _, record in records():
            for batch in _by_policy(record):
                yield _block({name: batch[name] for name in names if name in batch}, line, options, budget)

    yield from read_steps(path, names, blocks, options, budget, from_batches=True)
    yield from (Note(f"left out '{name}', which has no row for each step") for name in is_even.keys() - names)


def _by_policy(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    policies = record.get("policy_batches")
    batches = policies.values() if isinstance(policies, dict) else [record]
    return [
        {
            name: column
            for name, column in batch.items()
            if isinstance(column, list | dict) or is_packed(column)
        }
        for batch in batches
        if isinstance(batch, dict)
    ]


def _block(batch: Mapping[str, Any], line: int, options: ReadOptions, budget: Budget) -> Block:
    def read(name: str, column: Any) -> Any:
        where = f"line {line}, column '{name}'"
        return unpacked(column, where, budget, options.trust_pickle) if is_packed(column) else column

    columns = {name: read(name, column) for name, column in batch.items() if options.renames.get(name) != ""}
    count = step_count(columns)
    if count is None:
        raise FormatError(f"line {line} has columns of different lengths. Drop the odd ones with --map KEY=.")
    cells = {
        path: Cells(rows, np.ones(count, bool))
        if isinstance(rows, np.ndarray) and rows.dtype != object
        else Cells.of(list(rows))
        for path, rows in flatten(columns).items()
    }
    return Block(cells, np.full(count, line))
