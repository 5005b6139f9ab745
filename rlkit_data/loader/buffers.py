"""Memory for batches, used again once nothing refers to it.

Fresh pages cost more than filling them does.
"""

import math
import weakref

import numpy as np

from rlkit_data.loader.kernels.intrinsics import LINE

_WORTH_REUSING = 1 << 16
_SPARES = 8


class Buffers:
    def __init__(self) -> None:
        self._free: dict[int, list[memoryview]] = {}

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Like `numpy.empty`. The array stays valid for as long as it, or any view or tensor of it, lives."""
        count = math.prod(shape)
        if count * dtype.itemsize < _WORTH_REUSING:
            return np.empty(shape, dtype)
        size = 1 << (count * dtype.itemsize - 1).bit_length()  # Few sizes, though padded batches all differ.
        free = self._free.setdefault(size, [])
        try:
            memory = free.pop()
        except IndexError:
            memory = aligned_bytes(size).data
        # Made from a memoryview, this array is the base of all its views, so it dies with the last of them.
        owner = np.frombuffer(memory, dtype, count)
        weakref.finalize(owner, _release, free, memory).atexit = False
        return owner.reshape(shape)


def _release(free: list[memoryview], memory: memoryview) -> None:
    if len(free) < _SPARES:
        free.append(memory)


def aligned_bytes(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line."""
    memory = np.empty(size + LINE, np.uint8)
    start = -memory.ctypes.data % LINE
    return memory[start : start + size]
