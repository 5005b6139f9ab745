"""Where tasks run: in this process, in local processes, or on a Dask cluster. Outcomes come in task order."""

from collections.abc import Sequence
from concurrent.futures import as_completed

from rlkit_data.conversion.tasks import Outcome, Progress, Task
from rlkit_data.errors import RlkitError, require
from rlkit_data.system.processes import process_pool

_CONNECT_SECONDS = 10
# glibc would return each segment's memory to the system, and fault it in again for the next.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(1 << 30)) | {
    "MALLOC_ARENA_MAX": "1"
}


def run_locally(tasks: Sequence[Task], workers: int, progress: Progress) -> list[Outcome]:
    if min(workers, len(tasks)) <= 1:
        return [task.run(progress) for task in tasks]
    with process_pool(min(workers, len(tasks)), _KEEP_MEMORY) as executor:
        futures = {executor.submit(task.run): task for task in tasks}
        for future in as_completed(futures):
            future.result()
            progress(len(futures[future].inputs))
    return [future.result() for future in futures]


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
