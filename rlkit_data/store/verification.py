"""Checking every file of every revision against its checksum."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rlkit_data.errors import DamageError
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import existing_revisions, gap_path, manifest_path, read_manifest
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
    damage = dict.fromkeys(_lost_manifests(storage, numbers), "it is missing")
    segments: dict[str, Segment] = {}
    for number in numbers:
        try:
            lines = read_manifest(storage, number).segments
        except DamageError as error:
            damage[manifest_path(number)] = error.cause
        else:
            segments |= {
                line.id: Segment(line, ArrayReader(storage)) for line in lines if line.id not in segments
            }
    checked: set[StoredFile] = set()

    def is_whole(file: StoredFile) -> bool:
        if file not in checked:
            try:
                checked_content(storage, file)
            except DamageError as error:
                damage[file.path] = error.cause
        checked.add(file)
        return file.path not in damage

    with progress_bar(sum(segment.line.bytes for segment in segments.values()), "verifying", "B") as bar:
        while segments:
            _, segment = segments.popitem()
            if is_whole(segment.index_file):
                for file in segment.files.values():
                    is_whole(file)
            bar.update(segment.line.bytes)
    size = sum(file.size for file in checked)
    return Verification(len(numbers), len(numbers) + len(checked), size, dict(sorted(damage.items())))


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


def _lost_manifests(storage: Storage, numbers: Sequence[int]) -> Iterator[str]:
    present = {f"revisions/{name}" for name in storage.names("revisions")}
    for before, after in pairwise(numbers):
        if gap_path(before + 1, after - 1) not in present:
            yield from map(manifest_path, range(before + 1, after))
