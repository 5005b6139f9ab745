"""Which of a dataset's revisions and files a published copy lacks."""

from collections.abc import Iterator, Sequence

from rlkit_data.errors import RlkitError
from rlkit_data.store.manifest import Manifest, manifest_path, read_manifest, revisions
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Storage, StoredFile


def published_history(ours: Snapshot, copy: Storage, url: str) -> list[Manifest]:
    """The manifests of the copy at `url`, once it is certain that `ours` continues them."""
    history = [read_manifest(copy, number) for number in revisions(copy)]
    if not history or _continues(ours, Snapshot(copy, history[-1])):
        return history
    raise RlkitError(
        f"{url} is at revision {history[-1].revision}, which {ours.storage.url} does not continue: it is "
        "another dataset, or someone else has added to it. Nothing was changed. Join the two with "
        "`rlkit-data merge` and publish the result with --replace, or publish under another name."
    )


def new_files(
    storage: Storage, new: Sequence[Manifest], published: Sequence[Manifest]
) -> Iterator[StoredFile]:
    """Each file that the manifests `new` name and the `published` ones do not, once."""
    held = {line.id for manifest in published for line in manifest.segments}
    seen, given = set(held), set()
    for manifest in new:
        for segment in Snapshot(storage, manifest).segments:
            if segment.line.id not in seen:
                seen.add(segment.line.id)
                for file in (segment.index_file, *segment.files.values()):
                    if file.path.split("/")[1] not in held and file not in given:
                        given.add(file)
                        yield file


def _continues(ours: Snapshot, theirs: Snapshot) -> bool:
    number = theirs.manifest.revision
    if number in revisions(ours.storage):
        return ours.storage.read(manifest_path(number)) == theirs.storage.read(manifest_path(number))
    # `gc` has expired our side of that revision, if we had it.
    return number < ours.manifest.revision and _episode_ids(theirs) <= _episode_ids(ours)


def _episode_ids(snapshot: Snapshot) -> set[str]:
    return {id for segment in snapshot.opened(range(len(snapshot.segments))) for id in segment.table["id"]}
