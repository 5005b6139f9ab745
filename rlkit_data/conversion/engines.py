"""Where tasks run: in this process, in local processes, or on a Dask cluster. Outcomes come in task order."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, as_completed

from rlkit_data.conversion.tasks import Outcome, Task
from rlkit_data.errors import RlkitError, require

Progress = Callable[[int], object]
_CONNECT_SECONDS = 10


def available_cores() -> int:
    import loky

    return loky.cpu_count()  # Knows of affinity and of container limits.


def run_locally(tasks: Sequence[Task], workers: int, progress: Progress) -> list[Outcome]:
    if min(workers, len(tasks)) <= 1:
        return [task.run(progress) for task in tasks]
    import loky  # Unlike multiprocessing it neither forks this process nor runs the user's script again.

    executor = loky.ProcessPoolExecutor(min(workers, len(tasks)), initializer=_watch, initargs=(os.getpid(),))
    finished = False
    try:
        futures = {executor.submit(task.run): task for task in tasks}
        for future in as_completed(futures):
            future.result()
            progress(len(futures[future].inputs))
        finished = True
        return [future.result() for future in futures]
    except BrokenExecutor:
        raise RlkitError(
            "A worker process died, most likely out of memory, and nothing was committed. "
            "Run again with fewer --workers."
        ) from None
    finally:
        executor.shutdown(kill_workers=not finished)


def run_on_dask(tasks: Sequence[Task], address: str, progress: Progress) -> list[Outcome]:
    """Dask runs a dead worker's tasks again elsewhere. Workers must see the sources and the dataset."""
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RlkitError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        futures = dict(zip(client.map(_run_shared, tasks, pure=False), tasks, strict=True))
        outcomes = {}
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                outcomes[future] = future.result()
                progress(len(futures[future].inputs))
                future.release()  # Else Dask would compute it again if its worker died.
        except distributed.KilledWorker as error:
            raise RlkitError(f"Workers keep dying, and nothing was committed: {error}") from None
        return [outcomes[future] for future in futures]


def _run_shared(task: Task) -> Outcome:
    if not task.inputs[0].path.exists():
        raise RlkitError(f"A Dask worker cannot see {task.inputs[0].path}. Put it on a shared file system.")
    return task.run()


def _watch(parent: int) -> None:
    """A killed driver cannot stop its workers, so they stop themselves."""

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
