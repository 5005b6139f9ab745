"""The part of a publication that spares readers requests: `store.storage.packs` of the latest revision."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from rlkit_data.hub.changes import Plan, deletions
from rlkit_data.hub.targets import Target
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Storage, StoredFile, packs
from rlkit_data.store.verification import checked_content

PACK_BYTES = 16 << 20  # A reader of one episode fetches a whole pack.


def plan_packs(snapshot: Snapshot, target: Target) -> Plan:
    """Pack the folders that are in no pack yet, and drop the packs that hold nothing of this revision."""
    small: dict[str, list[StoredFile]] = {}
    for segment in snapshot.opened(range(len(snapshot.segments))):
        for file in filter(packs.belongs_in_a_pack, (segment.index_file, *segment.files.values())):
            small.setdefault(packs.folder_of(file), []).append(file)
    plan, present, old = Plan(), target.files(packs.FOLDER), packs.parse_catalog(target.read(packs.CATALOG))
    catalog = {pack: folders for pack, folders in old.items() if pack in present and small.keys() & folders}
    packed = {folder for folders in catalog.values() for folder in folders}
    for folders in _groups({folder: files for folder, files in small.items() if folder not in packed}):
        files = [file for folder in folders for file in small[folder]]
        digest = hashlib.sha256(" ".join(file.sha256 for file in files).encode()).hexdigest()
        catalog[path := f"{packs.FOLDER}/{digest[:16]}.bin"] = folders
        if path not in present:
            plan.before.append({path: partial(_pack, snapshot.storage, files)})
    if catalog != old:
        plan.switch = {packs.CATALOG: json.dumps(catalog).encode}
    plan.after = deletions(present - {*catalog, packs.CATALOG})
    return plan


def _groups(small: Mapping[str, Sequence[StoredFile]]) -> Iterator[list[str]]:
    folders, size = [], 0
    for folder, files in small.items():
        folders.append(folder)
        size += sum(file.size for file in files)
        if size >= PACK_BYTES:
            yield folders
            folders, size = [], 0
    if folders:
        yield folders


def _pack(storage: Storage, files: Sequence[StoredFile]) -> bytes:
    return packs.encode({file.sha256: checked_content(storage, file) for file in files})
