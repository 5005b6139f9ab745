"""The loader: an iterable of batches whose position can be saved and restored."""

import contextlib
import hashlib
import math
import os
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from itertools import count, pairwise
from typing import Any

import numpy as np

from rlkit_data.errors import LoaderStateError, RlkitError
from rlkit_data.loader.batches import Bundle
from rlkit_data.loader.cache.blocks import Layout
from rlkit_data.loader.cache.pools import Pool, Pools
from rlkit_data.loader.delivery import Delivery, Task
from rlkit_data.loader.options import Batch, LoaderOptions
from rlkit_data.loader.order.epochs import Order, Window, item_weights
from rlkit_data.loader.order.items import Items
from rlkit_data.loader.plan import BatchPlan
from rlkit_data.loader.prefetch import Prefetcher
from rlkit_data.store.view import View
from rlkit_schemas import FieldSpec

_BUNDLE_STEPS = 1 << 17
_BUNDLE_BATCHES = 256


class Loader:
    """One pass is one epoch, and each pass has a new order. With `replacement` a pass never ends."""

    def __init__(
        self,
        view: View,
        checksum: str,
        items: Items,
        options: LoaderOptions,
        assumed: Mapping[str, FieldSpec] | None = None,
    ) -> None:
        self.options = options
        layout = Layout(view)
        self._plan = BatchPlan(view, items, options, assumed or {})
        self._pools = Pools(layout, self._plan.specs, options.gamma)
        self._delivery = _delivery(options)
        rank, world_size = options.share()
        if options.endless and not items.counts.any():
            raise RlkitError(f"{view.snapshot.storage.url}: this view has nothing to draw. Widen its filter.")
        weights = None
        if options.weights is not None:
            weights = item_weights(items, layout.lengths, np.asarray(options.weights, float))
        self._order = Order(
            items,
            layout,
            batch_size=int(options.batch_size),
            seed=int(options.seed),
            shuffle=bool(options.shuffle),
            drop_last=bool(options.drop_last),
            rank=rank,
            world_size=world_size,
            endless=bool(options.endless),
            weights=weights,
            window_steps=self._pools.window_steps(options.shuffle_bytes),
        )
        # What the order depends on. The rank is left out: ranks are in step, so one state serves them all.
        self._identity = {
            "revision": view.snapshot.manifest.revision,
            "dataset": view.snapshot.checksum,
            "view": checksum,
            "items": items.description,
            **{
                name: getattr(self._order, name)
                for name in ("batch_size", "shuffle", "drop_last", "world_size")
            },
            "replacement": self._order.endless,
            "weights": None if weights is None else hashlib.sha256(weights.data).hexdigest(),
        }
        self._epoch = self._batches_seen = 0
        self._begun = False  # Whether a pass has started from the present position.

    def __len__(self) -> int:
        """Batches in an epoch."""
        if self._order.endless:
            raise TypeError("A loader that draws with replacement has no length.")
        return len(self._order.sizes)

    def __bool__(self) -> bool:
        return len(self._order.sizes) > 0

    @property
    def streams(self) -> bool:
        """Whether the data is too large for the cache, and so is shuffled a window at a time."""
        return self._order.window_steps is not None

    def __iter__(self) -> Generator[Batch, None, None]:
        order = self._order
        if self._begun and self._batches_seen and not order.endless:  # The last pass was left early.
            self._epoch, self._batches_seen = self._epoch + 1, 0
        self._begun = True
        epoch, seen, batches = self._epoch, self._batches_seen, len(order.sizes)
        last_epoch = math.inf if order.endless else epoch
        while batches and epoch <= last_epoch:
            process = os.getpid()
            with contextlib.ExitStack() as stack:
                for results in self._start(order, epoch, seen, stack):
                    for prepared in results:
                        batch = self._delivery.receive(prepared)
                        seen += 1
                        if seen == batches:
                            epoch, seen = epoch + 1, 0
                        self._epoch, self._batches_seen = epoch, seen
                        yield batch
                    if os.getpid() != process:
                        break  # A forked child has none of the workers, so it goes on with new ones.
                else:
                    return

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON data. It counts the batches handed out, not those prefetched."""
        position = {"epoch": self._epoch, "batches_seen": self._batches_seen}
        return (
            self._identity | position | {"seed": self._order.seed, "window_steps": self._order.window_steps}
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass start at the batch after the last one that `state` saw, with its seed.

        Raises:
            LoaderStateError: if it is from another dataset, revision or view, or has other batches.
        """
        if missing := [key for key in self.state_dict() if key not in state]:
            raise LoaderStateError(f"The state has no '{missing[0]}'. Pass what `state_dict` returned.")
        for key, ours in self._identity.items():
            if state[key] != ours:
                raise LoaderStateError(
                    f"The state is from another {key} ({state[key]}, not {ours}), so it cannot resume here. "
                    "Open the same revision and view with the same options, or start afresh."
                )
        if not 0 <= state["batches_seen"] < max(1, len(self._order.sizes)):
            raise LoaderStateError(
                f"The state has seen {state['batches_seen']} batches, more than an epoch has."
            )
        self._order = replace(self._order, seed=state["seed"], window_steps=state["window_steps"])
        self._epoch, self._batches_seen, self._begun = state["epoch"], state["batches_seen"], False

    def _start(
        self, order: Order, epoch: int, seen: int, stack: contextlib.ExitStack
    ) -> Iterator[list[Batch]]:
        workers = self.options.num_workers
        decoders = None
        if order.window_steps is None:
            self._pools.whole()  # Here, where Ctrl-C can reach it.
        elif workers:
            decoders = ThreadPoolExecutor(workers, "rlkit-decoder")
        tasks = self._tasks(order, epoch, seen, decoders)
        if not workers:
            return (task() for task in tasks)
        prefetcher = Prefetcher(tasks, workers, workers * self.options.prefetch_factor)
        stack.callback(prefetcher.close)
        if decoders is not None:  # Shut down first, as a worker may be waiting for a whole window.
            stack.callback(decoders.shutdown, cancel_futures=True)
        return iter(prefetcher)

    def _tasks(self, order: Order, epoch: int, seen: int, decoders: Executor | None) -> Iterator[Task]:
        windows = (
            window
            for number in (count(epoch) if order.endless else [epoch])
            for window in order.windows(number)
            if number > epoch or window.first_batch + len(window.sizes) > seen
        )
        pools: Iterator[tuple[Window, Pool]]
        if order.window_steps is None:
            pools = ((window, self._pools.whole()) for window in windows)
        else:
            pools = self._pools.stream(((window, order.blocks(window)) for window in windows), decoders)
        for window, pool in pools:
            skipped = max(0, seen - window.first_batch) if window.epoch == epoch else 0
            for packed in _bundles(order, window, skipped, self.options.frame_stack or 1):
                yield from self._delivery.tasks(
                    Bundle(self._plan, order.layout.table, pool, packed).contents()
                )
            del pool  # Else it would outlive the start of the window after the next.


def _bundles(order: Order, window: Window, skipped: int, frames: int) -> Iterator[np.ndarray]:
    """A window's items from batch `skipped` on, as [batches, B] arrays."""
    packed, sizes = order.arrange(window), window.sizes
    most = min(_BUNDLE_BATCHES, max(1, _BUNDLE_STEPS // (order.batch_size * order.items.length * frames)))
    if order.items.kind == "episodes":
        most = 1  # Each batch has a length of its own.
    changes = np.flatnonzero(np.diff(sizes)) + 1
    cuts = sorted({*range(skipped, len(sizes), most), *changes[changes > skipped].tolist(), len(sizes)})
    starts = np.append(0, np.cumsum(sizes))
    for first, last in pairwise(cuts):
        yield packed[starts[first] : starts[last]].reshape(last - first, -1)


def _delivery(options: LoaderOptions) -> Delivery:
    if options.device is None:
        return Delivery(options.transform)
    from rlkit_data.loader.device import delivery_to  # imports torch

    return delivery_to(options.device, options.transform)
