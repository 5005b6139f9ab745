"""Local worker processes. Unlike multiprocessing's, they neither fork this one nor run its script again."""

import contextlib
import gc
import os
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor

from rlkit_data.errors import RlkitError


def available_cores() -> int:
    import loky

    return loky.cpu_count()  # Knows of affinity and of container limits.


@contextlib.contextmanager
def process_pool(workers: int, environment: Mapping[str, str] | None = None) -> Iterator[Executor]:
    """Its workers end with the block, at once if that fails, and also if this process is killed."""
    import loky

    executor = loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(),), env=environment)
    finished = False
    try:
        yield executor
        finished = True
    except BrokenExecutor:
        raise RlkitError(
            "A worker process died, most likely out of memory. Run again with fewer --workers."
        ) from None
    finally:
        executor.shutdown(kill_workers=not finished)


def _start(parent: int) -> None:
    gc.set_threshold(100_000)  # An episode is many small containers, and none of them is garbage yet.

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
