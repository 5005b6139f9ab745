import multiprocessing
import threading
import time

import pytest

from tests.loader.oracle import steps_of
from tests.running import python

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


def in_a_child(function):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(function()))
    child.start()
    try:
        assert ours.poll(30), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("left", [1, 20])
def test_a_pass_goes_on_in_a_forked_child(dataset, mode, workers, left):
    expected = list(dataset.transitions(8, **mode))
    batches = iter(dataset.transitions(8, num_workers=workers, transform=dict, **mode))
    for _ in expected[left:]:
        next(batches)
    assert in_a_child(lambda: steps_of(batches)) == steps_of(expected[-left:]) == steps_of(batches)


def test_a_child_inherits_no_lock_that_a_worker_held(dataset, mode):
    lock = threading.Lock()  # Stands for those of numba, of imports and of other libraries.

    def slowly(batch):
        with lock:
            time.sleep(0.05)
        return batch

    batches = iter(dataset.transitions(8, transform=slowly, **mode))
    next(batches)
    while not lock.locked():
        next(batches), time.sleep(0.01)
    assert in_a_child(lambda: lock.acquire(timeout=1) and len(list(dataset.transitions(1000, **mode)))) == 1


FORKING_TRANSFORMS = """
import multiprocessing, sys, time
from rlkit_data import load_dataset

def steps_by_a_child(batch):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    context.Process(target=lambda: theirs.send(len(batch["step"])), daemon=True).start()
    return ours.recv()

start = time.monotonic()
loader = load_dataset(sys.argv[1]).transitions(400, num_workers=2, transform=steps_by_a_child)
print(next(iter(loader)), time.monotonic() - start)
"""


def test_transforms_may_fork(dataset):
    """In a process that has not written: once imported, filelock 3.32 refuses two forks at once."""
    steps, seconds = python("-c", FORKING_TRANSFORMS, dataset.url).split()
    assert int(steps) == 400 and float(seconds) < 50  # Neither waits for the other to end.
