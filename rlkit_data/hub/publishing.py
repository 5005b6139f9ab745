"""`publish`: send a dataset's new revisions, its tables and its card to the hub or to a store."""

import contextlib
import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from rlkit_data.dataset import Dataset
from rlkit_data.errors import RlkitError, UnreachableError
from rlkit_data.export import EXPORT_VERSION, write_episodes, write_steps
from rlkit_data.hub.card import TABLES, write_card
from rlkit_data.hub.lineage import new_files, published_history
from rlkit_data.hub.targets import Changes, HubTarget, StoreTarget, Target
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import Manifest, gap_path, manifest_path, read_manifest, revisions
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import LocalStorage, Location, Storage, StoredFile, open_storage
from rlkit_data.store.verification import checked_content
from rlkit_data.store.view import View


@dataclass(frozen=True)
class Publication:
    """What `publish` sent, or would send.

    Attributes:
        url: for `load_dataset`.
        revision: the latest one that is there now.
        commit: the hub's id of the new commit, which pins `datasets.load_dataset`.
        files: the size of each file, by its path at the target.
    """

    url: str
    revision: int
    commit: str | None
    files: dict[str, int]
    card: str


def publish(
    path: Location,
    target: Location,
    *,
    private: bool = False,
    license: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    target_options: Mapping[str, Any] | None = None,
) -> Publication:
    """Publish every revision of the dataset at `path` that `target` lacks.

    Args:
        target: OWNER/NAME on the Hugging Face hub, an fsspec URL, or an absolute path.
        private: make the repository private, and refuse one that is public.
        license: for the card, such as "cc-by-4.0". By default the card keeps the one it has.
        replace: on the hub, take the place of a dataset that this one does not continue.
        target_options: `token` and `endpoint` for the hub, or the options of the target's file system.
    """
    if isinstance(path, Dataset):
        raise RlkitError(
            "`publish` takes a dataset's path. To publish a view, `merge` it into a new dataset."
        )
    storage = open_storage(path, storage_options)
    snapshot = Snapshot(storage, read_manifest(storage))
    if not (latest := snapshot.manifest).episodes:
        raise RlkitError(f"{storage.url} has no episodes to publish. Add some first.")
    place = _open_target(os.fspath(target), private, dry_run, target_options or {})
    changes = Changes(deletions=place.clear() if replace else [])
    published = published_history(snapshot, place.storage, place.url) if place.storage and not replace else []
    held = published[-1].revision if published else 0
    new = [read_manifest(storage, n) for n in revisions(storage) if held < n <= latest.revision]
    dataset, old_card = Dataset(View(snapshot, range(latest.episodes))), _old_card(place)
    card = write_card(dataset, [*published, *new], place.url, license, old_card)
    with tempfile.TemporaryDirectory(prefix="rlkit-publish-") as folder:
        stage = _Stage(Path(folder), changes)
        stage.add_files(storage, list(new_files(storage, new, published)))
        stage.add_manifests(storage, new, held)
        stage.add_tables(dict(_tables(dataset, latest)), place)
        if card != old_card:
            stage.reserve("README.md").write_bytes(card.encode())
        sizes = {name: file.stat().st_size for name, file in changes.uploads.items()}
        wanted = (changes.uploads or changes.deletions) and not dry_run
        commit = place.commit(changes, f"Publish revision {latest.revision}") if wanted else None
    return Publication(place.url, latest.revision, commit, sizes, card)


def _open_target(target: str, private: bool, dry_run: bool, options: Mapping[str, Any]) -> Target:
    if Path(target).is_absolute() or ("://" in target and not target.startswith("hf://")):
        if private:
            raise RlkitError(f"{target} is as private as its store is. Leave out --private.")
        return StoreTarget(target, options)
    hub = HubTarget(target, options)
    try:
        hub.open(private, create=not dry_run)
    except UnreachableError as error:
        if not dry_run:
            raise
        warnings.warn(f"{error} This dry run counts every file as new.", stacklevel=3)
    return hub


def _old_card(target: Target) -> str:
    with contextlib.suppress(FileNotFoundError):
        return target.storage.read("README.md").decode(errors="replace") if target.storage else ""
    return ""


def _tables(dataset: Dataset, manifest: Manifest) -> Iterator[tuple[str, Callable[[Path], None]]]:
    """The path and the writer of each Parquet file. A name covers the content, so a known one is skipped."""

    def digest(checksum: str) -> str:
        columns = [(path, str(spec), spec.optional) for path, spec in manifest.schema.fields.items()]
        return hashlib.sha256(f"{EXPORT_VERSION} {checksum} {columns}".encode()).hexdigest()[:16]

    first = 0
    for line in manifest.segments:
        episodes = dataset[first : first + line.episodes]
        yield (
            f"tables/steps/{first:09d}-{digest(line.index_sha256)}.parquet",
            partial(write_steps, episodes, first_episode=first),
        )
        first += line.episodes
    yield f"tables/episodes/{digest(dataset.checksum)}.parquet", partial(write_episodes, dataset)


@dataclass(frozen=True)
class _Stage:
    """Gathers `changes`, making in `folder` whatever is not a local file yet."""

    folder: Path
    changes: Changes

    def reserve(self, path: str) -> Path:
        file = self.changes.uploads[path] = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def add_files(self, storage: Storage, files: Sequence[StoredFile]) -> None:
        with progress_bar(sum(file.size for file in files), "checking", "B") as bar:
            for file in files:
                content = checked_content(storage, file)  # Damage must not be passed on.
                if isinstance(storage, LocalStorage):
                    self.changes.uploads[file.path] = storage.folder / file.path
                else:
                    self.reserve(file.path).write_bytes(content)
                bar.update(file.size)

    def add_manifests(self, storage: Storage, new: Sequence[Manifest], held: int) -> None:
        for before, number in pairwise([held, *(manifest.revision for manifest in new)]):
            if 0 < before < number - 1:
                self.reserve(gap_path(before + 1, number - 1)).write_text("Expired before publication.\n")
            self.reserve(manifest_path(number)).write_bytes(storage.read(manifest_path(number)))

    def add_tables(self, writers: Mapping[str, Callable[[Path], None]], target: Target) -> None:
        present = {path for table in TABLES for path in target.files(f"tables/{table}")}
        self.changes.deletions += sorted(present - writers.keys())
        missing = [path for path in writers if path not in present]
        with progress_bar(len(missing), "writing tables", " files") as bar:
            for path in missing:
                writers[path](self.reserve(path))
                bar.update()
