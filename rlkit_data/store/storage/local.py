"""Datasets in a folder, on a disk or a network drive."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from rlkit_data.errors import StorageError
from rlkit_data.store.storage.base import RefusedError, Storage, StoredFile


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
        self.write_all({path: data})

    def write_all(self, files: Mapping[str, bytes]) -> None:
        """All are written before any is synced, so that the disk takes them in one go."""
        for path, data in files.items():
            with self._explained(path, writing=True):
                _write(self.folder / path, data)
        for path in files:
            with self._explained(path, writing=True):
                _sync_file(self.folder / path)
        for folder in sorted({parent.as_posix() for path in files for parent in Path(path).parents}):
            self.sync(folder)

    def mark(self, path: str) -> None:
        with self._explained(path, writing=True):
            (self.folder / path).touch()

    def create(self, path: str, data: bytes) -> bool:
        target = self.folder / path
        draft = self.folder / "segments" / f"{uuid.uuid4().hex}.draft"
        with self._explained(path, writing=True), self.lease(draft.stem):
            try:
                _write(draft, data)
                _sync_file(draft)
                target.parent.mkdir(exist_ok=True)
                if _is_empty(target.parent):  # The folders that lead here may be as new.
                    for folder in target.parent.resolve().parents:
                        _sync_folder(folder)
                created = _publish(draft, target)
                _sync_folder(target.parent)
                return created
            finally:
                with contextlib.suppress(OSError):
                    draft.unlink()

    def sync(self, folder: str) -> None:
        with self._explained(folder, writing=True):
            _sync_folder(self.folder / folder)

    def names(self, folder: str) -> list[str]:
        with self._explained(folder), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return sorted(os.listdir(self.folder / folder))  # noqa: PTH208, as `iterdir` is ten times slower
        return []

    def sizes(self, path: str) -> list[int]:
        top, sizes = self.folder / path, []
        below = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        for file in [top] if top.is_file() else below:
            with contextlib.suppress(FileNotFoundError):
                sizes.append(file.stat().st_size)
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
            while not (lock.is_locked and path.exists()):  # `gc` deletes a file that is not locked yet.
                lock.release()
                path.parent.mkdir(parents=True, exist_ok=True)
                lock.acquire()
        try:
            yield
        finally:
            lock.release()
            with contextlib.suppress(OSError):
                path.unlink(missing_ok=True)
                if fresh:  # Both are empty if nothing was committed.
                    path.parent.rmdir()
                    self.folder.rmdir()

    def abandoned(self, writer: str, path: str) -> bool:
        """Also clears the lock of a writer that is gone."""
        from filelock import FileLock, Timeout

        lock = self._lock_path(writer)
        with self._explained(path, writing=True):
            try:
                with FileLock(lock, timeout=0), contextlib.suppress(OSError):
                    lock.unlink()
            except Timeout:
                return False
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
            raise RefusedError(
                f"{Path(self.url, path)}: cannot be {'written' if writing else 'read'} ({error.strerror}). "
                f"{fix}; committed revisions are unharmed."
            ) from error


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        if hasattr(os, "posix_fadvise"):  # Starts the write to the disk, and does not wait for it.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _sync_file(path: Path) -> None:
    with path.open("r+b", buffering=0) as file:
        os.fsync(file.fileno())


def _sync_folder(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and one above the dataset may be closed to us.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not (_is_unsupported(error) or error.errno == errno.EROFS):
            raise
    finally:
        os.close(descriptor)


def _is_empty(folder: Path) -> bool:
    with os.scandir(folder) as entries:
        return next(entries, None) is None


def _publish(draft: Path, target: Path) -> bool:
    try:
        os.link(draft, target)
    except FileExistsError:
        return False
    except OSError as error:
        if not _is_unsupported(error):
            raise
        from filelock import FileLock

        # exFAT and some network drives have no hard links, so writers take turns to rename.
        with FileLock(target.with_name(".lock")):
            if target.exists():
                return False
            draft.rename(target)
    return True


def _is_unsupported(error: OSError) -> bool:
    """ENOTSUP and EOPNOTSUPP are one number on Linux, and two on macOS."""
    return error.errno in (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)
