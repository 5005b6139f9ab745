"""Datasets on any fsspec store, with retries and a local cache of what was fetched."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import fsspec

from rlkit_data.errors import StorageError, require
from rlkit_data.store.storage.base import Storage, StoredFile
from rlkit_data.system.cache import Cache

PAGE_BYTES = 4 << 20
"""Files are fetched and cached in pages, so that one episode does not cost a whole shard."""

RETRY_PAUSES = (0.2, 1, 4)
WRITER_LIFETIME = timedelta(days=7)
"""A store cannot tell whether a writer is alive, so uncommitted files count as abandoned after this long."""

T = TypeVar("T")


class RemoteStorage(Storage):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url, self.options = url.rstrip("/"), dict(options)
        self._connection: tuple[int, fsspec.AbstractFileSystem, str] | None = None
        self._cache = Cache()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStorage, (self.url, self.options)

    def read(self, path: str) -> bytes:
        return self._call(path, lambda fs, key: fs.cat_file(key))

    def read_part(self, file: StoredFile, start: int, stop: int) -> bytes:
        first = start - start % PAGE_BYTES
        pages = b"".join(self._page(file, offset) for offset in range(first, stop, PAGE_BYTES))
        return pages[start - first : stop - first]

    def forget(self, file: StoredFile) -> None:
        for offset in range(0, file.size, PAGE_BYTES):
            self._cache.discard(f"page {file.sha256} {offset}")

    def write(self, path: str, data: bytes) -> None:
        self._call(path, lambda fs, key: _put(fs, key, data), writing=True)

    def create(self, path: str, data: bytes) -> bool:
        try:
            self._call(path, lambda fs, key: _put(fs, key, data, mode="create"), writing=True)
        except FileExistsError:
            return self.read(path) == data  # Ours, if a retry followed an answer that got lost.
        return True

    def names(self, folder: str) -> list[str]:
        try:
            keys = self._call(folder, lambda fs, key: fs.ls(key, detail=False))
        except FileNotFoundError:
            return []
        return sorted({key.rstrip("/").rpartition("/")[2] for key in keys})

    def sizes(self, path: str) -> list[int]:
        return [info["size"] for info in self._files(path).values()]

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call(path, lambda fs, key: fs.rm(key, recursive=True))

    def lease(self, writer: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def abandoned(self, writer: str, path: str) -> bool:
        keys = list(self._files(path))
        modified = self._call(path, lambda fs, _: [fs.modified(key) for key in keys[:1]])
        return all(moment.astimezone(UTC) < datetime.now(UTC) - WRITER_LIFETIME for moment in modified)

    def _files(self, path: str) -> dict[str, Any]:
        return self._call(path, lambda fs, key: fs.find(key, detail=True))

    def _page(self, file: StoredFile, offset: int) -> bytes:
        entry = f"page {file.sha256} {offset}"
        if (cached := self._cache.get(entry)) is not None:
            return cached.tobytes()
        stop = min(offset + PAGE_BYTES, file.size)
        page = self._call(file.path, lambda fs, key: fs.cat_file(key, start=offset, end=stop))
        self._cache.put(entry, [page])
        return page

    def _connect(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self._connection is None or self._connection[0] != os.getpid():  # No client survives a fork.
            if self.url.startswith("s3://"):
                require("s3fs", "cluster")
            try:
                # A remembered listing would hide other writers' revisions.
                fs, root = fsspec.url_to_fs(self.url, **{"use_listings_cache": False, **self.options})
            except (ImportError, ValueError) as error:
                raise StorageError(f"{self.url}: {error}. Check the URL, or install its driver.") from error
            self._connection = os.getpid(), fs, root
        return self._connection[1:]

    def _call(self, path: str, action: Callable[[Any, str], T], writing: bool = False) -> T:
        fs, root = self._connect()
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                return action(fs, f"{root}/{path}".rstrip("/"))
            except Exception as error:  # Each driver has its own types for a dropped connection.
                if isinstance(error, FileExistsError if writing else FileNotFoundError):
                    raise
                lasting = isinstance(error, PermissionError | FileNotFoundError | NotImplementedError)
                if lasting or (pause := next(pauses, None)) is None:
                    raise StorageError(
                        f"{self.url}/{path}: {error}. Check the bucket, credentials and connection, "
                        "then run again; committed revisions are unharmed."
                    ) from error
            time.sleep(pause)


def _put(fs: fsspec.AbstractFileSystem, key: str, data: bytes, mode: str = "overwrite") -> None:
    if not getattr(fs, "async_impl", False):  # Object stores have no folders, and would make a bucket.
        fs.makedirs(key.rpartition("/")[0], exist_ok=True)
    fs.pipe_file(key, data, mode=mode)
