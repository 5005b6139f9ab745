"""Where a dataset is published to: a repository on the hub, or any store."""

import contextlib
import hashlib
import math
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from rlkit_data.errors import DatasetNotFoundError, RlkitError, StorageError
from rlkit_data.hub.changes import Change, joined
from rlkit_data.store.manifest import revisions
from rlkit_data.store.storage import Storage, StoredFile, open_storage, packs
from rlkit_data.store.transaction import check_vacant

# The hub's limits, from its page "Storage limits". A commit of more files may time out.
MOST_FILES, MOST_IN_A_FOLDER, MOST_IN_A_COMMIT = 100_000, 10_000, 99
COMMITS_AN_HOUR = 128  # Not documented, but what the hub's refusals say.
HELD_BYTES = 128 << 20  # of files that are made but not yet sent
_WHOLE = "The copy on the hub is whole, and the next run sends only what has not arrived."

Make = Callable[[str, Callable[[], bytes]], bytes]
"""Given a file's path and what makes its content, makes it."""


class Target(ABC):
    """
    Attributes:
        storage: what it held when it was opened; None if nothing.
        most_at_once: how many files one `Change` may have.
    """

    url: str
    storage: Storage | None
    most_at_once: float

    def read(self, path: str) -> bytes:
        """Nothing if there is no such file."""
        with contextlib.suppress(FileNotFoundError):
            return self.storage.read(path) if self.storage else b""
        return b""

    @abstractmethod
    def files(self, folder: str) -> set[str]:
        """The paths of what is in a folder."""

    @abstractmethod
    def lacks(self, file: StoredFile) -> bool:
        """False also for what a publication that failed has left there."""

    def holds(self, path: str, content: bytes) -> bool:
        return self.read(path) == content

    def check(self, changes: Sequence[Change]) -> None:  # noqa: B027
        """Refuse what would pass the target's limits."""

    @abstractmethod
    def apply(self, changes: Sequence[Change], make: Make, message: str) -> str | None:
        """Apply the changes in order, and return the hub's id of the last commit."""


class HubTarget(Target):
    """Each commit fails if the repository has moved since the one before, or since it was opened."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        from rlkit_data.store.storage.hub_client import Repository, huggingface_hub  # Stores need no extra.

        self._client, self._repository, self._options = huggingface_hub, Repository.parse(name), options
        self._api, self.url, self.storage = huggingface_hub.HfApi(**options), self._repository.url, None
        self._name: dict[str, Any] = {"repo_id": self._repository.name, "repo_type": "dataset"}
        self._files: dict[str, Any] = {}
        self.most_at_once = MOST_IN_A_COMMIT

    def open(self, private: bool, create: bool) -> None:
        from rlkit_data.store.storage.hub import HubStorage
        from rlkit_data.store.storage.hub_checkout import Checkout

        absent = contextlib.nullcontext() if create else contextlib.suppress(DatasetNotFoundError)
        with absent, self._repository.explained("Nothing was changed."):
            if create:
                self._api.create_repo(**self._name, private=private or None, exist_ok=True)
            found = self._api.repo_info(**self._name, revision=self._repository.ref)
            if private and found.private is False:
                raise RlkitError(
                    f"{self.url} is public. Make it private in its settings, or use another name."
                )
            self._parent = found.sha
            tree = self._api.list_repo_tree(**self._name, revision=found.sha, recursive=True)
            self._files = {entry.path: entry for entry in tree if hasattr(entry, "size")}
        if self._files:
            pinned = replace(self._repository, ref=self._parent)
            self.storage = HubStorage(self.url, Checkout(pinned, self._options, self._files.values()))

    def files(self, folder: str) -> set[str]:
        return {path for path in self._files if path.startswith(f"{folder}/")}

    def lacks(self, file: StoredFile) -> bool:
        entry = self._files.get(file.path)
        return entry is None or entry.size != file.size or bool(entry.lfs and entry.lfs.sha256 != file.sha256)

    def holds(self, path: str, content: bytes) -> bool:
        if (entry := self._files.get(path)) is None:
            return False
        if entry.lfs:
            return entry.lfs.sha256 == hashlib.sha256(content).hexdigest()
        return entry.blob_id == hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()  # as git's

    def check(self, changes: Sequence[Change]) -> None:
        final = self._files | {path: content for change in changes for path, content in change.items()}
        files = [PurePosixPath(path) for path, content in final.items() if content is not None]
        folders = Counter(entry.parent for entry in {e for file in files for e in (file, *file.parents[:-1])})
        if len(files) > MOST_FILES or max(folders.values()) > MOST_IN_A_FOLDER:
            raise RlkitError(
                f"{self.url} would hold {len(files):,} files, with {max(folders.values()):,} entries in one "
                f"folder, and the hub takes {MOST_FILES:,} and {MOST_IN_A_FOLDER:,}. Run `compact` and "
                "`gc --keep 1` and publish with --replace, or publish to an object store."
            )
        if (commits := len(list(joined(changes, MOST_IN_A_COMMIT)))) > COMMITS_AN_HOUR:
            warnings.warn(
                f"{self.url}: this takes {commits:,} commits, and the hub allows about {COMMITS_AN_HOUR} an "
                "hour. When it refuses more, run again later to go on. `compact` and `gc --keep 1` may leave "
                "fewer files to send.",
                stacklevel=3,
            )

    def apply(self, changes: Sequence[Change], make: Make, message: str) -> str | None:
        parts = list(joined(changes, MOST_IN_A_COMMIT))
        for number, part in enumerate(parts, start=1):
            operations = self._operations(part, make)
            with self._repository.explained(_WHOLE):
                self._parent = self._api.create_commit(
                    **self._name,
                    operations=operations,
                    commit_message=f"{message}, part {number} of {len(parts)}" if parts[1:] else message,
                    revision=self._repository.ref,
                    parent_commit=self._parent,
                ).oid
        return self._parent

    def _operations(self, part: Change, make: Make) -> list[Any]:
        """Large files are sent ahead of their commit, after which the client lets go of their content."""
        operations: list[Any] = [self._client.CommitOperationDelete(p) for p in part if part[p] is None]
        held, size = [], 0
        for path, content in part.items():
            if content is not None:
                held.append(self._client.CommitOperationAdd(path, make(path, content)))
                operations.append(held[-1])
                size += held[-1].upload_info.size
            if size >= HELD_BYTES:
                with self._repository.explained(_WHOLE):
                    self._api.preupload_lfs_files(**self._name, additions=held, revision=self._repository.ref)
                held, size = [], 0
        return operations


class StoreTarget(Target):
    """A store has no transactions, so the files of a change appear one by one, and deletions come last."""

    storage: Storage
    most_at_once = math.inf

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.storage = open_storage(url, options)
        self.url = self.storage.url
        if not revisions(self.storage):
            check_vacant(self.storage)
        self._folders = set(self.storage.names("segments"))

    def files(self, folder: str) -> set[str]:
        return {f"{folder}/{name}" for name in self.storage.names(folder)}

    def lacks(self, file: StoredFile) -> bool:
        return packs.folder_of(file) not in self._folders or self.storage.sizes(file.path) != [file.size]

    def apply(self, changes: Sequence[Change], make: Make, message: str) -> None:
        for change in changes:
            for path, content in change.items():
                if content is not None:
                    self._put(path, make(path, content))
            for path in (path for path, content in change.items() if content is None):
                self.storage.remove(path)

    def _put(self, path: str, content: bytes) -> None:
        if not path.startswith("revisions/"):
            self.storage.write(path, content)
        elif not self.storage.create(path, content) and self.storage.read(path) != content:
            raise StorageError(
                f"{self.url}: someone else wrote {path} first, and their revision is whole. "
                "Run again to see how the two differ."
            )
