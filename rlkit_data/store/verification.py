"""Checking every file of every revision against its checksum."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rlkit_data.errors import DamageError, DatasetNotFoundError
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import SegmentLine, existing_revisions, gap_path, manifest_path, read_manifest
from rlkit_data.store.segment import Segment
from rlkit_data.store.shards import ArrayReader
from rlkit_data.store.storage import Location, Storage, StoredFile, open_storage


@dataclass(frozen=True)
class Verification:
    """`damage` holds the cause for each damaged file, by its path in the dataset."""

    revisions: int
    files: int
    bytes: int
    damage: dict[str, str]


def verify(path: Location, *, storage_options: Mapping[str, Any] | None = None) -> Verification:
    """Read everything that a revision names from the storage itself, past any cache."""
    storage = open_storage(path, storage_options)
    numbers = existing_revisions(storage)
    damage = {manifest_path(number): "it is missing" for number in _lost(storage, numbers)}
    last_use = {manifest_path(number): number for number in range(numbers[0], numbers[-1] + 1)}
    lines: dict[SegmentLine, int] = {}  # with the last revision that names each
    for number in numbers:
        try:
            lines |= dict.fromkeys(read_manifest(storage, number).segments, number)
        except DamageError as error:
            damage[manifest_path(number)] = error.cause
        except DatasetNotFoundError:
            damage[manifest_path(number)] = "it is missing"
    checked: set[StoredFile] = set()

    def check(file: StoredFile, revision: int) -> None:
        last_use[file.path] = max(revision, last_use.get(file.path, 0))
        if file not in checked:
            checked.add(file)
            try:
                checked_content(storage, file)
            except DamageError as error:
                damage[file.path] = error.cause

    with progress_bar(sum(line.bytes for line in lines), "verifying", "B") as bar:
        for line, revision in lines.items():
            segment = Segment(line, ArrayReader(storage))
            check(segment.index_file, revision)
            try:
                for file in segment.files.values():
                    check(file, revision)
            except DamageError as error:
                damage.setdefault(segment.index_file.path, error.cause)
            bar.update(line.bytes)
    oldest = existing_revisions(storage)[0]  # What `gc` has expired meanwhile is not damage.
    damage = {path: cause for path, cause in sorted(damage.items()) if last_use[path] >= oldest}
    return Verification(len(numbers), len(numbers) + len(checked), sum(f.size for f in checked), damage)


def checked_content(storage: Storage, file: StoredFile) -> bytes:
    """The file's bytes, past any cache, or a `DamageError`."""
    name = f"{storage.url}/{file.path}"
    try:
        data = storage.read(file.path)
    except FileNotFoundError:
        raise DamageError(name, "it is missing") from None
    if len(data) != file.size:
        raise DamageError(name, f"it has {len(data):,} bytes, not {file.size:,}")
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise DamageError(name, "its checksum is wrong")
    return data


def _lost(storage: Storage, numbers: Sequence[int]) -> Iterator[int]:
    present = {f"revisions/{name}" for name in storage.names("revisions")}
    for before, after in pairwise(numbers):
        if gap_path(before + 1, after - 1) not in present:
            yield from range(before + 1, after)
