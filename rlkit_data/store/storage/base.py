"""Where a dataset's files live. Paths are relative to the dataset and use forward slashes."""

import contextlib
import errno
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rlkit_data.errors import StorageError

Location = str | os.PathLike[str]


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
    def write(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    def create(self, path: str, data: bytes) -> bool:
        """Make the file appear whole, unless it exists. Of racing callers exactly one gets True."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What is directly inside a folder; nothing if there is no such folder."""

    @abstractmethod
    def sizes(self, path: str) -> list[int]:
        """The sizes of all files at or below a path."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Delete a file or a whole folder, if it is there."""

    @abstractmethod
    def lease(self, writer: str) -> contextlib.AbstractContextManager[None]:
        """Held while a writer works, so that `gc` spares what it has not committed yet."""

    @abstractmethod
    def abandoned(self, writer: str, path: str) -> bool:
        """Whether the writer that made `path` is gone."""


class LocalStorage(Storage):
    def __init__(self, folder: str) -> None:
        self.url = folder
        self.folder = Path(folder).expanduser().absolute()

    def read(self, path: str) -> bytes:
        with self._explained(path):
            return (self.folder / path).read_bytes()

    def read_part(self, file: StoredFile, start: int, stop: int) -> bytes:
        with self._explained(file.path), (self.folder / file.path).open("rb") as stream:
            stream.seek(start)
            return stream.read(stop - start)

    def forget(self, file: StoredFile) -> None:
        """Local files are read in place."""

    def write(self, path: str, data: bytes) -> None:
        with self._explained(path, writing=True):
            _write_durably(self.folder / path, data)

    def create(self, path: str, data: bytes) -> bool:
        target = self.folder / path
        draft = self.folder / "segments" / f"{uuid.uuid4().hex}.draft"
        with self._explained(path, writing=True), self.lease(draft.stem):
            try:
                _write_durably(draft, data)
                target.parent.mkdir(exist_ok=True)
                return _publish(draft, target)
            finally:
                draft.unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        with self._explained(folder), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return sorted(path.name for path in (self.folder / folder).iterdir())
        return []

    def sizes(self, path: str) -> list[int]:
        top, sizes = self.folder / path, []
        for file in (top, *top.rglob("*")):
            with contextlib.suppress(FileNotFoundError):
                sizes += [file.stat().st_size] if file.is_file() else []
        return sizes

    def remove(self, path: str) -> None:
        target = self.folder / path
        with self._explained(path, writing=True), contextlib.suppress(FileNotFoundError):
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            else:
                target.unlink()

    @contextlib.contextmanager
    def lease(self, writer: str) -> Iterator[None]:
        """A file lock, which the system releases when its process is killed."""
        from filelock import FileLock

        path, fresh = self._lock_path(writer), not self.folder.exists()
        lock = FileLock(path, thread_local=False)
        with self._explained("", writing=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
            path.unlink(missing_ok=True)
            if fresh:
                with contextlib.suppress(OSError):  # Both are empty if nothing was committed.
                    path.parent.rmdir()
                    self.folder.rmdir()

    def abandoned(self, writer: str, path: str) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._lock_path(writer), timeout=0):
                pass
        except Timeout:
            return False
        self._lock_path(writer).unlink(missing_ok=True)
        return True

    def _lock_path(self, writer: str) -> Path:
        return self.folder / "segments" / f"{writer}.lock"

    @contextlib.contextmanager
    def _explained(self, path: str, writing: bool = False) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, StorageError) or (isinstance(error, FileNotFoundError) and not writing):
                raise
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            fix = "Free some space and run again" if full else "Check the path and its permissions"
            raise StorageError(
                f"{Path(self.url, path)}: cannot be {'written' if writing else 'read'} ({error.strerror}). "
                f"{fix}; committed revisions are unharmed."
            ) from error


def _write_durably(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _publish(draft: Path, target: Path) -> bool:
    try:
        os.link(draft, target)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL):
            raise
        from filelock import FileLock

        # exFAT and some network drives have no hard links, so writers take turns to rename.
        with FileLock(target.with_name(".lock")):
            if target.exists():
                return False
            draft.rename(target)
    return True
