"""A dataset on the hub, read through the hub client's own cache, which also serves it offline."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn, Self

from tqdm import tqdm

from rlkit_data.errors import StorageError
from rlkit_data.progress import progress_bar
from rlkit_data.store.storage.base import Storage, StoredFile
from rlkit_data.store.storage.hub_client import Repository, errors, huggingface_hub
from rlkit_data.store.storage.local import LocalStorage

EAGER_BYTES = 10**9
"""A revision up to this size is downloaded when it is opened. A larger one is fetched file by file."""

_PARALLEL_DOWNLOADS = 8


class HubStorage(Storage):
    """Held at the commit that was current when it was opened. `options` are `token` and `endpoint`."""

    def __init__(self, repository: Repository, options: Mapping[str, Any]) -> None:
        self.url, self._repository = repository.url, repository
        self._options = {"repo_id": repository.name, "repo_type": "dataset", "tqdm_class": _Silent, **options}
        with repository.explained():
            folder = huggingface_hub.snapshot_download(
                revision=repository.ref, allow_patterns=["revisions/*", "README.md"], **self._options
            )
        self._copy = LocalStorage(folder)

    @classmethod
    def at(cls, url: str, options: Mapping[str, Any]) -> Self:
        return cls(Repository.parse(url), options)

    def read(self, path: str) -> bytes:
        if path.startswith("segments/"):  # Only `verify` and `publish` read so, and they mean the hub's copy.
            self._download(path, force_download=True)
        return self._copy.read(path)

    def read_part(self, file: StoredFile, start: int, stop: int) -> bytes:
        self._ensure(file)
        return self._copy.read_part(file, start, stop)

    def prefetch(self, size: int, files: Callable[[], Iterable[StoredFile]]) -> None:
        if size > EAGER_BYTES:
            return
        missing = [file for file in files() if not self._local(file).exists()]
        executor = ThreadPoolExecutor(_PARALLEL_DOWNLOADS)
        try:
            with progress_bar(sum(file.size for file in missing), "downloading", "B") as bar:
                for file, _ in zip(missing, executor.map(self._ensure, missing), strict=True):
                    bar.update(file.size)
        except FileNotFoundError:
            return  # Whoever reads that file will name it as damage.
        finally:
            executor.shutdown(cancel_futures=True)

    def forget(self, file: StoredFile) -> None:
        link = self._local(file)
        for path in (link.resolve(), link):
            with contextlib.suppress(OSError):
                path.unlink()

    def names(self, folder: str) -> list[str]:
        """Complete for `revisions` alone."""
        return self._copy.names(folder)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise StorageError(
            f"{self.url} can only be read. Change a dataset in a folder, then run `rlkit-data publish`."
        )

    write = create = sizes = remove = lease = abandoned = _refuse

    def _local(self, file: StoredFile) -> Path:
        return self._copy.folder / file.path

    def _ensure(self, file: StoredFile) -> None:
        if not self._local(file).exists():
            self._download(file.path)

    def _download(self, path: str, **options: Any) -> None:
        commit = self._copy.folder.name
        with (
            self._repository.explained(),
            contextlib.suppress(errors.RemoteEntryNotFoundError),
        ):
            huggingface_hub.hf_hub_download(filename=path, revision=commit, **self._options, **options)
            return
        raise FileNotFoundError(path)


class _Silent(tqdm):
    """Stands in for the client's bars, of which it would draw one for each file."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)
        options["disable"] = True
        super().__init__(*arguments, **options)
