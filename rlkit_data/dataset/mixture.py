"""Batches drawn from several datasets in fixed shares."""

import contextlib
import sys
from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from rlkit_data.dataset.dataset import Dataset
from rlkit_data.errors import LoaderStateError, RlkitError
from rlkit_data.loader.loader import Loader
from rlkit_data.loader.options import Batch, LoaderArguments
from rlkit_data.system.seeding import derive_key
from rlkit_data.system.shares import apportion
from rlkit_schemas import SchemaConflict


def mix(
    datasets: Sequence[Dataset],
    shares: Sequence[float],
    batch_size: int = 256,
    *,
    length: int | None = None,
    **options: Unpack[LoaderArguments],
) -> "Mixture":
    """An endless loader of transitions, or of sequences of `length`, with replacement.

    Every batch holds each dataset's share of its rows, rounded to whole rows, and the keys that all datasets
    give. Its key `dataset`, [B], says which one a row is from. A `transform` sees each dataset's part alone.
    """
    if len(shares) != len(datasets) or not shares or min(shares) <= 0 or batch_size < len(shares):
        raise ValueError(
            f"Give one share above 0 for each of the {len(datasets)} datasets, and as many rows."
        )
    for dataset in datasets[1:]:
        try:
            datasets[0].schema.merged(dataset.schema)
        except SchemaConflict as conflict:
            raise RlkitError(f"{dataset.url} does not mix with {datasets[0].url}: {conflict}.") from None
    loaders = []
    for number, (dataset, rows) in enumerate(zip(datasets, apportion(batch_size, shares), strict=True)):
        own: Any = {
            **options,
            "replacement": True,
            "seed": int(derive_key("mix", options.get("seed", 0), number)) >> 12,
        }
        make = dataset.transitions if length is None else partial(dataset.sequences, length)
        loaders.append(make(rows, **own))
    return Mixture(loaders)


class Mixture:
    def __init__(self, loaders: Sequence[Loader]) -> None:
        self._loaders = loaders

    def __iter__(self) -> Generator[Batch, None, None]:
        rows = [loader.options.batch_size for loader in self._loaders]
        with contextlib.ExitStack() as stack:
            passes = [stack.enter_context(contextlib.closing(iter(loader))) for loader in self._loaders]
            for parts in zip(*passes, strict=True):
                batch, origin = _joined(parts), np.arange(len(rows)).repeat(rows)
                if (device := self._loaders[0].options.device) is not None:
                    origin = sys.modules["torch"].as_tensor(origin, device=device)
                yield batch | {"dataset": origin}

    def state_dict(self) -> dict[str, Any]:
        return {"loaders": [loader.state_dict() for loader in self._loaders]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if len(state.get("loaders", ())) != len(self._loaders):
            raise LoaderStateError(f"The state is not from a mixture of {len(self._loaders)} datasets.")
        for loader, part in zip(self._loaders, state["loaders"], strict=True):
            loader.load_state_dict(part)


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {
            key: _joined([part[key] for part in parts]) for key in parts[0] if all(key in p for p in parts)
        }
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else sys.modules["torch"].cat(parts)
