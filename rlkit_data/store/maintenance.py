"""Keeping a dataset small: `compact` joins segments, and `gc` deletes what no revision needs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlkit_data.errors import RlkitError
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import (
    Commit,
    SegmentLine,
    existing_revisions,
    manifest_path,
    read_manifest,
    revisions,
)
from rlkit_data.store.segment import Segment
from rlkit_data.store.segment_writer import SEGMENT_BYTES, SEGMENT_EPISODES
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Location, Storage, open_storage
from rlkit_data.store.transaction import Draft, Transaction

_WRITERS_FILE = re.compile(r"([0-9a-f]{12,32})(-[0-9a-f]{8}|\.lock|\.draft)")


def compact(path: Location, *, storage_options: Mapping[str, Any] | None = None) -> int | None:
    """Commit the same episodes in fewer segments, with overlays folded in.

    Returns the new revision, or None if there was nothing to gain. Old revisions keep their files.
    """
    storage = open_storage(path, storage_options)
    existing_revisions(storage)
    rewritten: dict[tuple[SegmentLine, ...], list[SegmentLine]] = {}

    def draft(head: Snapshot | None) -> Draft | None:
        assert head is not None
        lines: list[SegmentLine] = []
        with progress_bar(head.manifest.episodes, "compacting", " episodes") as bar:
            for run in _runs(head.segments):
                old = tuple(segment.line for segment in run)
                if old not in rewritten and (len(run) > 1 or len(_folders(run[0])) > 1):
                    rewritten[old] = transaction.rewrite(old)
                lines += rewritten.get(old, old)
                bar.update(sum(line.episodes for line in old))
        if lines == head.manifest.segments:
            return None
        message = f"{len(head.segments)} segments into {len(lines)}"
        return Draft(Commit("compact", message), head.manifest.schema, lines)

    with Transaction(storage) as transaction:
        manifest = transaction.commit(draft)
    return manifest.revision if manifest else None


@dataclass(frozen=True)
class Collected:
    """What `gc` deleted, or would delete."""

    revisions: list[int]
    segments: list[str]
    bytes: int


def gc(
    path: Location,
    *,
    keep: int | None = None,
    dry_run: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Collected:
    """Delete what killed writers left and, if `keep` is given, all but the last `keep` revisions.

    Running writers are safe. A reader of an expired revision may fail, and never gets wrong data.
    """
    if keep is not None and keep < 1:
        raise RlkitError(f"keep is {keep}. Keep at least one revision.")
    storage = open_storage(path, storage_options)
    matches = [match for name in storage.names("segments") if (match := _WRITERS_FILE.fullmatch(name))]
    # Asked before the revisions are read, so that a writer that has since finished shows in those.
    abandoned = {match[0] for match in matches if storage.abandoned(match[1], f"segments/{match[0]}")}
    numbers = revisions(storage) if matches else existing_revisions(storage)
    if matches and not numbers and "revisions" in storage.names(""):
        raise RlkitError(
            f"{storage.url} has lost its manifests, so gc would delete everything. Restore them."
        )
    expired = numbers[:-keep] if keep else []
    needed = _needed(storage, numbers[len(expired) :])
    released = {line.id for number in expired for line in read_manifest(storage, number).segments}
    folders = sorted((abandoned | released & {match[0] for match in matches}) - needed)
    doomed = [*map(manifest_path, expired), *(f"segments/{name}" for name in folders)]
    size = sum(sum(storage.sizes(path)) for path in doomed)
    if not dry_run:
        for name in doomed:  # Manifests first: a kill must not leave one without its segments.
            storage.remove(name)
    return Collected(expired, [name for name in folders if "." not in name], size)


def _needed(storage: Storage, numbers: Sequence[int]) -> set[str]:
    segments: dict[str, Segment] = {}
    for number in numbers:
        snapshot = Snapshot(storage, read_manifest(storage, number))
        segments |= {segment.line.id: segment for segment in snapshot.segments}
    return {folder for segment in segments.values() for folder in _folders(segment)}


def _folders(segment: Segment) -> set[str]:
    return {segment.line.id, *(path.partition("/")[0] for path in segment.files)}


def _runs(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Consecutive segments that together fit in one."""
    run: list[Segment] = []
    size = episodes = 0
    for segment in segments:
        size, episodes = size + segment.line.raw_bytes, episodes + segment.line.episodes
        if run and (size > SEGMENT_BYTES or episodes > SEGMENT_EPISODES):
            yield run
            run, size, episodes = [], segment.line.raw_bytes, segment.line.episodes
        run.append(segment)
    yield run
