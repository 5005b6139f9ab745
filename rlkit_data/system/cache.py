"""The local cache: decoded fields and fetched files, shared between processes and always safe to delete.

An entry is one file that appears whole or not at all, and ends in a checksum of its content. A damaged entry
counts as a missing one, and a cache that cannot be written only costs time.
"""

import contextlib
import os
import re
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

from rlkit_data.errors import RlkitError
from rlkit_data.system.atomic import atomic_file
from rlkit_data.system.memory_maps import map_file

DEFAULT_CAP = 20 * 10**9
_CHECKSUM_BYTES = 16
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_ABANDONED_SECONDS = 3600
_OURS = re.compile(r"[0-9a-f]{32}\.(entry|draft)")
# The share of the cap that is freed at a time, and then written unmeasured. More would mean fewer scans of
# the folder, but each further process that writes may pass the cap by as much.
_HEADROOM = 0.02


class Cache:
    """The folder `RLKIT_DATA_CACHE`, held under `RLKIT_DATA_CACHE_SIZE` by dropping the least used."""

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("RLKIT_DATA_CACHE") or platformdirs.user_cache_dir("rlkit-data"))
        self.folder = self.folder.expanduser()
        self.cap = _parse_size(os.environ.get("RLKIT_DATA_CACHE_SIZE") or str(DEFAULT_CAP))
        self._room = 0  # Bytes that may be written before the folder is measured again.

    def get(self, key: str) -> np.ndarray | None:
        """The entry's bytes, mapped read-only, or None if it is missing or damaged."""
        path = self._path(key)
        try:
            entry = map_file(path)
        except OSError:
            return None
        content, checksum = entry[:-_CHECKSUM_BYTES], entry[-_CHECKSUM_BYTES:]
        hasher = xxhash.xxh3_128(key.encode())
        hasher.update(content.data)
        if hasher.digest() != checksum.tobytes():
            self.discard(key)
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return content

    def put(self, key: str, parts: Iterable[bytes | memoryview]) -> None:
        """Store the parts joined, if they fit."""
        views = [memoryview(part).cast("B") for part in parts]
        size = sum(map(len, views)) + _CHECKSUM_BYTES
        if size > self.cap:
            return
        hasher = xxhash.xxh3_128(key.encode())
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._make_room(size)
            with atomic_file(self._path(key)) as file:
                for view in views:
                    hasher.update(view)
                    file.write(view)
                file.write(hasher.digest())
        except OSError as error:
            warnings.warn(
                f"The cache {self.folder} cannot be written ({error.strerror}), so data stays in memory. "
                "Free some space or set RLKIT_DATA_CACHE.",
                stacklevel=1,
            )

    def discard(self, key: str) -> None:
        with contextlib.suppress(OSError):
            self._path(key).unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{xxhash.xxh3_128_hexdigest(key.encode())}.entry"

    def _make_room(self, size: int) -> None:
        self._room -= size
        if self._room >= 0:
            return
        entries = []
        with os.scandir(self.folder) as files:
            for file in files:
                if not _OURS.fullmatch(file.name):
                    continue  # The folder may hold the user's own files too.
                with contextlib.suppress(FileNotFoundError):
                    stat = file.stat()
                    if file.name.endswith(".entry"):
                        entries.append((stat.st_mtime, stat.st_size, file.path))
                    elif stat.st_mtime < time.time() - _ABANDONED_SECONDS:
                        Path(file).unlink()
        free, headroom = self.cap - size - sum(used for _, used, _ in entries), int(self.cap * _HEADROOM)
        for _, used, path in sorted(entries):
            if free >= headroom:
                break
            with contextlib.suppress(OSError):  # Whoever has it mapped keeps its content.
                Path(path).unlink()
            free += used
        self._room = min(free, headroom)


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b?", text.strip().lower())
    if match is None:
        raise RlkitError(f"RLKIT_DATA_CACHE_SIZE is '{text}'. Give a size such as 2GB or 500MB.")
    number, unit, binary = match.groups()
    return int(float(number) * (1024 ** list(_UNITS).index(unit) if binary else _UNITS[unit]))
