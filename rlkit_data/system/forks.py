"""Keeping a fork apart from the work of our threads.

A child has only the thread that forked, so a lock that another one held stays locked for ever. Ours take many
that are not their own: numba's compiler, imports, `functools.cached_property`, an HTTP client's pool. So a
fork waits for a moment when none of them is at work.
"""

# Hooks run last to first, and these two modules' take locks that the work we wait for may need.
import concurrent.futures.thread  # noqa: F401
import contextlib
import logging  # noqa: F401
import os
import threading
import time
from collections.abc import Iterator

_PATIENCE = 60  # seconds; a user's transform may be waiting for the thread that forks

_forking = threading.Lock()
_at_work: set[int] = set()


@contextlib.contextmanager
def no_fork() -> Iterator[None]:
    """Other threads fork only before or after this block. Also a decorator. It does not nest."""
    thread = threading.get_ident()
    with _forking:
        _at_work.add(thread)
    try:
        yield
    finally:
        _at_work.discard(thread)


def _wait_for_a_pause() -> None:
    _at_work.discard(threading.get_ident())
    deadline = time.monotonic() + _PATIENCE
    _forking.acquire()
    while _at_work and time.monotonic() < deadline:
        _forking.release()  # Work may need other work to start before it can end.
        try:
            time.sleep(0.001)
        finally:
            _forking.acquire()


def _start_child() -> None:
    _at_work.clear()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_a_pause, after_in_parent=_forking.release, after_in_child=_start_child
    )
