"""Datasets on any fsspec store, with retries and a local cache of what was fetched."""

import contextlib
import errno
import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from rlkit_data.errors import DatasetNotFoundError, StorageError
from rlkit_data.store.storage.base import RefusedError, Storage, StoredFile
from rlkit_data.store.storage.claims import claim
from rlkit_data.store.storage.drivers import Driver
from rlkit_data.system.cache import Cache

PAGE_BYTES = 4 << 20
"""Files are fetched and cached in pages, so that one episode does not cost a whole shard."""

RETRY_PAUSES = (0.2, 1, 4)
WRITER_LIFETIME = timedelta(days=7)
"""A store cannot tell whether a writer is alive, so uncommitted files count as abandoned after this long."""

RENAMED_CLAIM_SECONDS, COPIED_CLAIM_SECONDS = 20, 600
"""When a claim lapses. One that is renamed into place can lapse early: once it is deleted, it cannot land."""

_PARALLEL_CALLS = 16

T = TypeVar("T")
R = TypeVar("R")


class RemoteStorage(Storage):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url, self.options = url.rstrip("/"), dict(options)
        self._connection: Driver | None = None
        self._cache = Cache()
        self._id = uuid.uuid4().bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStorage, (self.url, self.options)

    def read(self, path: str) -> bytes:
        return self._call(path, lambda driver, key: driver.fs.cat_file(key))

    def read_part(self, file: StoredFile, start: int, stop: int) -> bytes:
        first = start - start % PAGE_BYTES
        pages = b"".join(self._page(file, offset) for offset in range(first, stop, PAGE_BYTES))
        return pages[start - first : stop - first]

    def forget(self, file: StoredFile) -> None:
        for offset in range(0, file.size, PAGE_BYTES):
            self._cache.discard(_page_name(file, offset))

    def write(self, path: str, data: bytes) -> None:
        self._call(path, lambda driver, key: driver.put(key, data), writing=True)

    def create(self, path: str, data: bytes) -> bool:
        """By a conditional put where that is atomic, and elsewhere under a claim."""

        def put(mode: str) -> bool:
            return self._call(path, lambda driver, key: driver.put_new(key, data, mode), writing=True)

        def rename(driver: Driver, key: str) -> bool:
            return driver.rename(key, driver.key(path))

        if self._puts_atomically:
            return put("create")
        owner = hashlib.sha256(self._id + data).hexdigest()[:16]
        if self._driver().renames:  # A file that is written in place could be seen, or left, half done.
            while claimed := claim(self, path, data, owner, RENAMED_CLAIM_SECONDS):
                if self._call(claimed, rename, writing=True):
                    return True
        elif claimed := claim(self, path, data, owner, COPIED_CLAIM_SECONDS):
            created = put("overwrite" if self._driver().speaks_s3 else "create")
            self.remove(claimed)  # Not after a failed put, which may yet land.
            return created
        return False

    def names(self, folder: str) -> list[str]:
        names = self._call(folder, Driver.names)
        on_the_web = self.url.startswith(("http://", "https://"))
        if on_the_web and folder == "revisions" and not any(name.endswith(".json") for name in names):
            raise DatasetNotFoundError(
                f"{self.url} is not a dataset, or its server does not list the folder revisions/. Check the "
                "URL, turn on the server's directory index, or name a revision, which needs no listing."
            )
        return names

    def sizes(self, path: str) -> list[int]:
        return [info["size"] for info in self._call(path, Driver.files)]

    def remove(self, path: str) -> None:
        self._call(path, Driver.remove, writing=True)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(_PARALLEL_CALLS) as executor:
            return list(executor.map(function, items))

    def lease(self, writer: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def abandoned(self, writer: str, path: str) -> bool:
        modified = self._call(path, Driver.modified)
        return modified is not None and modified < datetime.now(UTC) - WRITER_LIFETIME

    @cached_property
    def _puts_atomically(self) -> bool:
        """S3's conditional put is atomic, but some servers that speak S3 ignore or reject the condition."""

        def refuses_to_overwrite(driver: Driver, key: str) -> bool:
            driver.put(key, b"")
            try:
                driver.put(key, b"", mode="create")
            except OSError as error:  # s3fs gives EINVAL for a 412 that does not name the condition.
                if isinstance(error, FileExistsError) or error.errno == errno.EINVAL:
                    return True
                if error.errno != errno.ENOSYS:
                    raise
            finally:
                driver.fs.rm_file(key)
            return False

        return self._driver().speaks_s3 and self._call(
            f"segments/{uuid.uuid4().hex}.draft", refuses_to_overwrite, writing=True
        )

    def _page(self, file: StoredFile, offset: int) -> bytes:
        if (cached := self._cache.get(_page_name(file, offset))) is not None:
            return cached.tobytes()
        stop = min(offset + PAGE_BYTES, file.size)
        data = self._call(file.path, lambda driver, key: driver.reader.cat_file(key, start=offset, end=stop))
        first = 0 if len(data) == file.size else offset  # A plain web server sends all, whatever is asked.
        for start in range(0, len(data), PAGE_BYTES):
            self._cache.put(_page_name(file, first + start), [data[start : start + PAGE_BYTES]])
        return data[offset - first : stop - first]

    def _driver(self) -> Driver:
        driver = self._connection
        if driver is None or driver.pid != os.getpid():  # No client survives a fork.
            driver = self._connection = Driver(self.url, self.options)
        return driver

    def _call(self, path: str, action: Callable[[Driver, str], T], writing: bool = False) -> T:
        tries = 0
        while True:
            try:
                driver = self._driver()
                with driver.turn:
                    return action(driver, driver.key(path))
            except Exception as error:  # Each driver has its own types for a dropped connection.
                if isinstance(error, RefusedError | ImportError):
                    raise
                if isinstance(error, FileNotFoundError) and not writing:
                    raise
                lasting = isinstance(error, PermissionError | FileNotFoundError | NotImplementedError)
                if lasting or tries == len(RETRY_PAUSES):
                    raise (RefusedError if lasting and not tries else StorageError)(
                        f"{self.url}/{path}: {error}. Check the bucket, credentials and connection, "
                        "then run again; committed revisions are unharmed."
                    ) from error
            self._connection = None
            time.sleep(RETRY_PAUSES[tries])
            tries += 1


def _page_name(file: StoredFile, offset: int) -> str:
    return f"page {file.sha256} {offset}"
