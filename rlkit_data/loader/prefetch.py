"""Running tasks ahead in threads, with their results in order."""

import threading
import weakref
from collections.abc import Callable, Iterator
from itertools import count
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from rlkit_data.system.forks import no_fork

T = TypeVar("T")
_DONE = object()


class Prefetcher(Generic[T]):
    """Workers also advance `tasks`, one at a time, so the consumer's thread only collects results.

    An error, in a task or in `tasks`, is raised to the consumer at its place in the order.
    """

    def __init__(self, tasks: Iterator[Callable[[], T]], workers: int, depth: int) -> None:
        self._permits: SimpleQueue[None] = SimpleQueue()
        self._results: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()
        stopped = threading.Event()
        shared = tasks, count(), threading.Lock(), self._permits, self._results, stopped
        threads = [
            threading.Thread(target=_work, args=shared, name="rlkit-loader", daemon=True)
            for _ in range(workers)
        ]
        # Also runs at exit, before the interpreter would cut the workers off in compiled code.
        self.close = weakref.finalize(self, _stop, threads, self._permits, stopped)
        for _ in range(depth):
            self._permits.put(None)
        for thread in threads:
            thread.start()

    def __iter__(self) -> Iterator[T]:
        early: dict[int, tuple[Any, BaseException | None]] = {}
        for number in count():
            while number not in early:
                arrived, outcome, error = self._results.get()
                early[arrived] = outcome, error
            outcome, error = early.pop(number)
            if error is not None:
                raise error
            if outcome is _DONE:
                return
            self._permits.put(None)
            yield outcome


def _work(
    tasks: Iterator[Callable[[], Any]],
    numbers: Iterator[int],
    lock: threading.Lock,
    permits: SimpleQueue[None],
    results: SimpleQueue[tuple[int, Any, BaseException | None]],
    stopped: threading.Event,
) -> None:
    while permits.get() is None and not stopped.is_set():
        try:
            with no_fork():
                with lock:
                    number = next(numbers)
                    task = next(tasks, None)
                results.put((number, _DONE if task is None else task(), None))
        except BaseException as error:
            results.put((number, None, error))
        task = None  # It holds its batch, whose memory could be used again.


def _stop(threads: list[threading.Thread], permits: SimpleQueue[None], stopped: threading.Event) -> None:
    stopped.set()
    for _ in threads:
        permits.put(None)
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():  # The collector runs anywhere.
            thread.join()
