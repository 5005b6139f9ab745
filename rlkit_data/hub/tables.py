"""The part of a publication that is for readers without this toolkit: the latest revision as Parquet tables.

Such a reader takes every file in the folders that the card names. So what is in those may change only with
the card, and more files than one commit holds go to a new folder, which the card then names too.
"""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from posixpath import basename, dirname

from rlkit_data.dataset import Dataset
from rlkit_data.errors import RlkitError, StorageError
from rlkit_data.export import EXPORT_VERSION, write_episodes, write_steps
from rlkit_data.hub.changes import Plan, deletions
from rlkit_data.hub.targets import Target
from rlkit_data.store.manifest import Manifest

STEPS, EPISODES = "tables/steps", "tables/episodes"
_OTHER_FILES = (
    10  # that change with the tables of steps: a manifest, the table of episodes, the card and so on
)


def plan_tables(
    dataset: Dataset, manifest: Manifest, shown: Sequence[str], target: Target
) -> tuple[Plan, list[str]]:
    """The plan, and the folders of steps that the card must name in place of those `shown` until now."""
    columns = [(path, str(spec), spec.optional) for path, spec in manifest.schema.fields.items()]
    writers, first = {}, 0
    for line in manifest.segments:  # A name covers the content, so a file that is there is not made again.
        name = f"{first:09d}-{_digest(EXPORT_VERSION, line.index_sha256, columns)}.parquet"
        episodes = dataset[first : first + line.episodes]
        writers[name] = partial(_written, partial(write_steps, episodes, first_episode=first))
        first += line.episodes
    present = target.files(STEPS)
    for paths in _placements(list(writers), {basename(p): p for p in present if dirname(p) in shown}):
        folders = list(dict.fromkeys(map(dirname, paths)))
        new, stale = [path for path in paths if path not in present], present - set(paths)
        seen = {path for path in new if dirname(path) in shown} | {p for p in stale if dirname(p) in folders}
        if len(seen) + _OTHER_FILES <= target.most_at_once:
            break
    switch = {
        path: writers[basename(path)] if path not in stale else None
        for path in [*new, *stale]
        if path in seen
    }
    table, tables = (
        f"{EPISODES}/{_digest(EXPORT_VERSION, dataset.checksum, columns)}.parquet",
        target.files(EPISODES),
    )
    if table not in tables:
        switch[table] = partial(_written, partial(write_episodes, dataset))
    before = [{path: writers[basename(path)]} for path in new if path not in seen]
    return Plan([*before], switch | dict.fromkeys(tables - {table}), deletions(stale - seen)), folders


def _placements(names: list[str], shown: dict[str, str]) -> list[list[str]]:
    """Paths for the files, in the order of their rows. The later of these change less of what readers see."""

    def in_a_new_folder(names: list[str]) -> list[str]:
        folder = _digest(*names)
        return [f"{STEPS}/{folder}/{name}" for name in names]

    kept = [shown[name] for name in takewhile(shown.__contains__, names)]
    rest, last_folder = names[len(kept) :], dirname(kept[-1]) if kept else STEPS
    return [
        kept + [f"{last_folder}/{name}" for name in rest],
        kept + in_a_new_folder(rest),
        in_a_new_folder(names),
    ]


def _digest(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:16]


def _written(write: Callable[[Path], None]) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="rlkit-publish-") as folder:
            write(file := Path(folder, "table.parquet"))
            return file.read_bytes()
    except OSError as error:
        if isinstance(error, RlkitError):
            raise
        raise StorageError(
            f"A table cannot be written to the temporary folder ({error}). "
            "Free some space there, or set TMPDIR."
        ) from error
