"""Batches for training and validation in which no state counts for much more than any other.

A teacher that paces to and fro logs a few states thousands of times. Here each state is held to a quota: the
number of times that the median distinct state occurs. That is 1 in most logs, and more in tabular ones, whose
every state recurs.
"""

import math
import weakref
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
import xxhash

from rlkit_data import Dataset
from rlkit_data.episode import BATCH_KEYS
from rlkit_data.errors import UnsuitableError
from rlkit_data.progress import progress_bar
from rlkit_schemas.fields import flatten, nest
from rlkit_trainers.algorithm import Batch, Batches
from rlkit_trainers.batches.history import with_history

SCAN_BATCH = 256
SAMPLE_NUMBERS = 2**24  # State values in the sample from which scales are measured.


class Repeats:
    """How often each step's state occurs in a dataset.

    Attributes:
        within_quota: [steps] bool, true for as many of a state's occurrences as its quota. Their actions have
            as nearly as can be the shares that they have in the log.
        rates: [steps], the chance of being learnt from in an epoch. It is 1 for a state within its quota. The
            occurrences of any other together weigh less than twice the quota, and all weigh alike, so that
            its actions keep the shares that they have in the log.
    """

    _known: ClassVar[MutableMapping[Dataset, "Repeats"]] = weakref.WeakKeyDictionary()

    def __init__(self, dataset: Dataset) -> None:
        lengths = dataset.episodes["length"].to_numpy().astype(np.int64)
        self._starts = lengths.cumsum() - lengths
        digests = np.empty((2, dataset.num_steps), np.uint64)
        with progress_bar(dataset.num_steps, "finding repeated states", "step") as bar:
            for batch in scan(dataset, ["states", "teacher_actions"]):
                digests[:, self.positions(batch)] = (
                    _digests(batch["states"]),
                    _digests(batch["teacher_actions"]),
                )
                bar.update(len(batch["step"]))
        _, states, counts = np.unique(digests[0], return_inverse=True, return_counts=True)
        _, pairs, votes = np.unique(digests[0] ^ digests[1] >> 1, return_inverse=True, return_counts=True)
        quota = int(np.median(counts))
        # A state's quota goes to its actions as seats go to parties by Sainte-Lague's method.
        seats = _ranks(pairs, np.random.default_rng(0).random(len(pairs)))
        self.within_quota = _ranks(states, (seats + 0.5) / votes[pairs], pairs) < quota
        self.rates = 1 - (1 - np.minimum(1, quota / counts[states])) ** 2

    @classmethod
    def of(cls, dataset: Dataset) -> "Repeats":
        dataset = with_history(dataset, 0)
        if dataset not in cls._known:
            cls._known[dataset] = cls(dataset)
        return cls._known[dataset]

    def positions(self, batch: Batch) -> np.ndarray:
        """[B]: each row's place among all steps. Of a sequence, that of its first step."""
        episode, step = (batch[key].reshape(len(batch[key]), -1)[:, 0] for key in ("episode", "step"))
        return self._starts[episode] + step


def _digests(values: Any) -> np.ndarray:
    """[B] uint64, a hash of each row of an array or of a dict of them."""
    parts = flatten({"": values}).values()
    rows = np.hstack([np.ascontiguousarray(part).reshape(len(part), -1).view(np.uint8) for part in parts])
    return np.array([xxhash.xxh3_64_intdigest(row.data) for row in rows], np.uint64)


def _ranks(groups: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """[N]: each element's place within its group, from 0, when that is sorted by `keys`."""
    order, ranks = np.lexsort([*reversed(keys), groups]), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def every_step(
    dataset: Dataset, fields: Sequence[str], batch_size: int, seed: int, device: torch.device, **options: Any
) -> Batches:
    """Full epochs without thinning, for learners to which a state's frequency matters.

    Args:
        options: for `Dataset.transitions`, or with `length`, for `Dataset.sequences`.
    """
    transform = partial(to_tensors, device=device)
    return _loader(dataset, fields, batch_size=batch_size, seed=seed, transform=transform, **options)


def thinned_steps(
    dataset: Dataset,
    fields: Sequence[str],
    batch_size: int,
    seed: int,
    device: torch.device,
    thin: bool = True,
    **options: Any,
) -> Batches:
    """Like `every_step`, and if `thin`, with repeated states thinned at random.

    The loader draws enough rows for about `batch_size` to be within their quota, and exactly that many are
    kept by priority sampling. The choice depends on the rows drawn alone, so the loader's state says it all.
    """
    if not thin:
        return every_step(dataset, fields, batch_size, seed, device, **options)
    repeats = Repeats.of(dataset)
    drawn = round(batch_size / repeats.rates.mean())

    def choose(batch: Batch) -> Batch:
        positions = repeats.positions(batch)
        noise = np.random.default_rng([seed, *positions[:8].tolist()]).random(len(positions))
        count = math.ceil(round(batch_size / drawn * len(positions), 6))
        return to_tensors(select(batch, (noise / repeats.rates[positions]).argsort()[:count]), device)

    return _loader(dataset, fields, batch_size=drawn, seed=seed, transform=choose, **options)


def scan(dataset: Dataset, fields: Sequence[str], **options: Any) -> Iterator[Batch]:
    """NumPy batches of the whole dataset, in order, whatever the number of processes."""
    if "length" not in options:
        options.setdefault("keep", "all")
    options = {"batch_size": SCAN_BATCH, "shuffle": False} | options
    return iter(_loader(dataset, fields, rank=0, world_size=1, **options))


def distinct_steps(
    dataset: Dataset, fields: Sequence[str], device: torch.device, **options: Any
) -> Iterator[Batch]:
    """Like `scan`, as tensors, and without the occurrences of a state that exceed its quota."""
    repeats = Repeats.of(dataset)
    for batch in scan(dataset, fields, **options):
        kept = repeats.within_quota[repeats.positions(batch)]
        if kept.any():
            yield to_tensors(select(batch, kept), device)


def sample(dataset: Dataset, fields: Sequence[str], device: torch.device, **options: Any) -> list[Batch]:
    """Batches of random distinct steps to measure scales from, the same on every process."""
    size = sum(math.prod(dataset.schema.fields[path].shape) for path in dataset.schema.paths("states"))
    count = min(max(SAMPLE_NUMBERS // (size * SCAN_BATCH), 1), 200)
    return list(islice(distinct_steps(dataset, fields, device, shuffle=True, seed=0, **options), count))


def known(batch: Batch) -> torch.Tensor:
    """[*rows] bool: the steps that are not padding, and whose action the log shows."""
    rows = batch["masks"] if "masks" in batch else torch.ones_like(batch["step"], dtype=torch.bool)
    return rows & batch["action_known"] if "action_known" in batch else rows


def mean_or_zero(values: torch.Tensor) -> torch.Tensor:
    """The mean of all elements. A batch may have no usable row, and its loss must not be NaN."""
    return values.sum() / max(values.numel(), 1)


def require_steps(count: int, what: str) -> int:
    if count == 0:
        raise UnsuitableError(
            f"the episodes to assess have no step with {what}. Use more or longer episodes."
        )
    return count


def select(batch: Mapping[str, Any], rows: Any) -> Batch:
    return nest({path: values[rows] for path, values in flatten(batch).items()})


def to_tensors(batch: Mapping[str, Any], device: torch.device) -> Batch:
    """Floats become float32, and integers that torch cannot compute with, int64."""
    tensors = {}
    for path, values in flatten(batch).items():
        array = np.asarray(values)
        whole = np.int64 if array.dtype.itemsize > 1 else array.dtype
        wide = np.float32 if array.dtype.kind == "f" else whole
        tensors[path] = torch.from_numpy(np.require(array, wide, ["C", "W"])).to(device)
    return nest(tensors)


def _loader(dataset: Dataset, fields: Sequence[str], **options: Any) -> Batches:
    make = dataset.sequences if "length" in options else dataset.transitions
    return make(fields=present(dataset, fields), **options)


def present(dataset: Dataset, fields: Sequence[str]) -> list[str]:
    """Those of `fields` that the dataset's batches can hold."""
    stored = {name: name.removeprefix("next_") for name in fields}
    return [n for n in fields if dataset.schema.paths(stored[n]) or (n in BATCH_KEYS and n == stored[n])]
