"""Where a dataset is published to: a repository on the hub, or any store."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlkit_data.errors import DatasetNotFoundError, RlkitError, StorageError
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import revisions
from rlkit_data.store.storage import Storage, open_storage
from rlkit_data.store.transaction import check_vacant

MOST_FILES, MOST_IN_A_FOLDER = 100_000, 10_000  # The hub's limits for one repository.
_WHOLE = "The copy on the hub is whole: it has all of this publication or none of it."


@dataclass
class Changes:
    """`uploads` are local files by their path at the target, in an order that keeps readers safe."""

    uploads: dict[str, Path] = field(default_factory=dict)
    deletions: list[str] = field(default_factory=list)


class Target(ABC):
    """
    Attributes:
        storage: what it held when it was opened; None if nothing.
    """

    url: str
    storage: Storage | None

    @abstractmethod
    def files(self, folder: str) -> Collection[str]:
        """The paths of what is in a folder."""

    @abstractmethod
    def clear(self) -> list[str]:
        """Forget the dataset that is there, and return the deletions that remove it."""

    @abstractmethod
    def commit(self, changes: Changes, message: str) -> str | None:
        """Apply the changes, and return the hub's id of the commit."""


class HubTarget(Target):
    """All changes are one commit, which fails if the repository has moved since it was opened."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        from rlkit_data.store.storage.hub_client import Repository, huggingface_hub  # Stores need no extra.

        self._client, self._repository, self._options = huggingface_hub, Repository.parse(name), options
        self._api, self.url, self.storage = huggingface_hub.HfApi(**options), self._repository.url, None
        self._name: dict[str, Any] = {"repo_id": self._repository.name, "repo_type": "dataset"}
        self._paths: set[str] = set()

    def open(self, private: bool, create: bool) -> None:
        from rlkit_data.store.storage.hub import HubStorage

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
            self._paths = {entry.path for entry in tree if hasattr(entry, "size")}
        if self.files("revisions") or "README.md" in self._paths:
            self.storage = HubStorage(replace(self._repository, ref=self._parent), self._options)

    def files(self, folder: str) -> Collection[str]:
        return {path for path in self._paths if path.startswith(f"{folder}/")}

    def clear(self) -> list[str]:
        doomed = sorted(path for folder in ("revisions", "segments", "tables") for path in self.files(folder))
        self._paths -= set(doomed)
        return doomed

    def commit(self, changes: Changes, message: str) -> str:
        self._check_limits(self._paths - set(changes.deletions) | set(changes.uploads))
        client = self._client
        operations = [
            *(
                client.CommitOperationDelete(path)
                for path in changes.deletions
                if path not in changes.uploads
            ),
            *(client.CommitOperationAdd(path, file) for path, file in changes.uploads.items()),
        ]
        with self._repository.explained(_WHOLE):
            return self._api.create_commit(
                **self._name,
                operations=operations,
                commit_message=message,
                revision=self._repository.ref,
                parent_commit=self._parent,
            ).oid

    def _check_limits(self, paths: Collection[str]) -> None:
        folders = Counter(top for top, _ in {tuple(path.split("/")[:2]) for path in paths if "/" in path})
        if len(paths) > MOST_FILES or max(folders.values()) > MOST_IN_A_FOLDER:
            raise RlkitError(
                f"{self.url} would hold {len(paths):,} files, and the hub takes {MOST_FILES:,}, or "
                f"{MOST_IN_A_FOLDER:,} in a folder. Run `compact` and `gc --keep 1` and publish with "
                "--replace, or publish to an object store."
            )


class StoreTarget(Target):
    """A store has no transactions. Instead, a revision's manifest is created after all that it names."""

    storage: Storage

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.storage = open_storage(url, options)
        self.url = self.storage.url
        if not revisions(self.storage):
            check_vacant(self.storage)

    def files(self, folder: str) -> Collection[str]:
        return {f"{folder}/{name}" for name in self.storage.names(folder)}

    def clear(self) -> list[str]:
        if revisions(self.storage):
            raise RlkitError(
                f"{self.url} keeps no history, so --replace would lose data. Choose another URL."
            )
        return []

    def commit(self, changes: Changes, message: str) -> None:
        with progress_bar(
            sum(file.stat().st_size for file in changes.uploads.values()), "copying", "B"
        ) as bar:
            for path, file in changes.uploads.items():
                content = file.read_bytes()
                if not path.startswith("revisions/"):
                    self.storage.write(path, content)
                elif not self.storage.create(path, content) and self.storage.read(path) != content:
                    raise StorageError(
                        f"{self.url}: someone else wrote {path} first, and their revision is whole. "
                        "Run again to see how the two differ."
                    )
                bar.update(len(content))
        for path in changes.deletions:
            self.storage.remove(path)
