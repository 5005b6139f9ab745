"""Whether a dataset continues the copy of it that was published."""

from rlkit_data.errors import RlkitError
from rlkit_data.hub.redaction import same_but_for_paths
from rlkit_data.store.manifest import Manifest, read_manifest, revisions
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Storage


def published_head(ours: Snapshot, copy: Storage, url: str) -> Manifest | None:
    """The latest manifest of the copy at `url`, if any, once it is certain that `ours` continues it."""
    if not revisions(copy):
        return None
    theirs = Snapshot(copy, read_manifest(copy))
    if _continues(ours, theirs):
        return theirs.manifest
    raise RlkitError(
        f"{url} is at revision {theirs.manifest.revision}, which {ours.storage.url} does not continue: it is "
        "another dataset, or someone else has added to it. Nothing was changed. Join the two with "
        "`rlkit-data merge` and publish the result with --replace, or publish under another name."
    )


def _continues(ours: Snapshot, theirs: Snapshot) -> bool:
    number = theirs.manifest.revision
    if number in revisions(ours.storage):
        return _same(read_manifest(ours.storage, number), theirs.manifest)
    # `gc` has expired our side of that revision, if we had it.
    return number < ours.manifest.revision and _episode_ids(theirs) <= _episode_ids(ours)


def _same(ours: Manifest, theirs: Manifest) -> bool:
    alike = (ours.created, len(ours.segments)) == (theirs.created, len(theirs.segments))
    return alike and all(map(same_but_for_paths, ours.segments, theirs.segments))


def _episode_ids(snapshot: Snapshot) -> set[str]:
    return {id for segment in snapshot.opened(range(len(snapshot.segments))) for id in segment.table["id"]}
