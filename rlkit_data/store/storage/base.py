"""Where a dataset's files live. Paths are relative to the dataset and use forward slashes."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from rlkit_data.errors import StorageError

Location = str | os.PathLike[str]

T = TypeVar("T")
R = TypeVar("R")


class RefusedError(StorageError):
    """The call is over: unlike a request that timed out, it cannot take effect later."""


@dataclass(frozen=True)
class StoredFile:
    """An immutable file, as a segment's index lists it."""

    path: str
    size: int
    sha256: str


class Storage(ABC):
    """Reads raise FileNotFoundError for a missing file; every other fault is a `StorageError`."""

    url: str

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def read_part(self, file: StoredFile, start: int, stop: int) -> bytes:
        """A range of an immutable file, which a remote storage may serve from the local cache."""

    def prefetch(self, size: int, files: Callable[[], Iterable[StoredFile]]) -> None:  # noqa: B027
        """A revision of `size` bytes in `files` has been opened. Most storages wait for what is read."""

    @abstractmethod
    def forget(self, file: StoredFile) -> None:
        """Drop any cached copy of a file that proved damaged, so that a repair is seen."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Once it returns, the file survives a power cut."""

    def write_all(self, files: Mapping[str, bytes]) -> None:
        for path, data in files.items():
            self.write(path, data)

    def mark(self, path: str) -> None:
        """Write an empty file, which need not outlive its writer."""
        self.write(path, b"")

    @abstractmethod
    def create(self, path: str, data: bytes) -> bool:
        """Make the file appear whole and for good, unless it exists. Of racing callers one succeeds.

        After False or an error it may be ours all the same, if an answer got lost. Only reading it tells.
        """

    def sync(self, folder: str) -> None:  # noqa: B027
        """Make what has been created in a folder and removed from it survive a power cut."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What is directly inside a folder; nothing if there is no such folder."""

    @abstractmethod
    def sizes(self, path: str) -> list[int]:
        """The sizes of all files at or below a path."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Delete a file or a whole folder, if it is there. A path is never a pattern."""

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each item: many at once on a remote store, where each call is a wait."""
        return [function(item) for item in items]

    @abstractmethod
    def lease(self, writer: str) -> contextlib.AbstractContextManager[None]:
        """Held while a writer works, so that `gc` spares what it has not committed yet."""

    @abstractmethod
    def abandoned(self, writer: str, path: str) -> bool:
        """Whether the writer that made `path` is gone."""
