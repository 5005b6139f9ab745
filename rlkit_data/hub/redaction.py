"""A dataset as it is published: without the paths of the machine that it was made on.

A path tells a user's name and what else they work on, and the hub's history never forgets. So each is cut to
its last part, wherever a dataset describes itself: in commits, hints, sources and the episodes' metadata.
"""

import hashlib
import json
import operator
import re
from collections import deque
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from rlkit_data.store import irregular
from rlkit_data.store.manifest import SegmentLine, read_manifest
from rlkit_data.store.segment import Segment
from rlkit_data.store.shards import ArrayReader, write_array
from rlkit_data.store.storage import Storage, StoredFile
from rlkit_data.store.storage.read_only import ReadOnlyStorage

# Other text starts with a slash too, such as "/robot/joints". So a path must start in a top folder of this
# machine, or in one that the machine which wrote the dataset is likely to have had.
_TOP_FOLDERS = (
    *("home", "Users", "root", "tmp", "var", "private", "mnt", "media", "Volumes", "opt", "srv", "usr"),
    *("data", "scratch", "work", "workspace", "project", "projects", "nfs", "gpfs", "lustre", "content"),
)
# A name may hold spaces, but not where a sentence ends, or where an option or another path starts.
_FOLDER_NAME = r"""(?:[^\\/\s:;,"'<>|]|(?<=\w)'(?=\w)|(?<!\.) (?![\s/\\]|--))+"""
_HOME = re.compile(  # A path whose last part is the user's name.
    rf"""(?<![\w/\\.:-])(?:/home/|/Users/|[A-Za-z]:\\Users\\)(?!{_FOLDER_NAME}[/\\][^\s:;,'")])[\w.-]+[/\\]?"""
)
_COLLECTED = re.compile(r"(.*[/\\].*)( plays .+)")  # `collect` names its policy so, as it was typed.


class Redactor:
    """Cuts the paths in text, also where it is nested. `found` holds what each changed text became."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}
        here = (entry.name for entry in Path("/").iterdir())
        tops = "|".join(map(re.escape, sorted({*_TOP_FOLDERS, *here})))
        start = rf"file://|/(?:{tops})|~[\w.-]*|\.\.|[A-Za-z]:(?!//)|\\\\[\w.$-]+"
        self._folders = re.compile(rf"(?<![\w/\\.~-])(?:{start})[/\\]+(?:{_FOLDER_NAME}[/\\]+)*(?=[^\s/\\])")

    def __call__(self, value: Any) -> Any:
        """`value` with the same types, or the very object if it holds no path."""
        if isinstance(value, str):
            has_slash = "/" in value or "\\" in value
            return self._noted(value, self._cut(value)) if has_slash else value
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            cells = list(value.flat)
            if (cut := self(cells)) is cells:
                return value
            return np.fromiter(cut, value.dtype, len(cut)).reshape(value.shape)
        if isinstance(value, dict | list | tuple | set | frozenset | deque):
            items = list(value.items() if isinstance(value, dict) else value)
            cut = list(map(self, items))
            return value if all(map(operator.is_, cut, items)) else type(value)(cut)
        return value

    def message(self, text: str) -> str:
        if collected := _COLLECTED.fullmatch(text):
            text = self._last_part(collected[1]) + collected[2]
        return self(text)

    def metadata(self, values: dict[str, Any]) -> dict[str, Any]:
        policy = values.get("policy")
        if "env" in values and isinstance(policy, str) and (name := self._last_part(policy)) is not policy:
            values = values | {"policy": name}
        return self(values)

    def _cut(self, text: str) -> str:
        return self._folders.sub("", _HOME.sub("~", text))

    def _last_part(self, path: str) -> str:
        return self._noted(path, PureWindowsPath(_HOME.sub("~", path)).name or path)  # It knows both slashes.

    def _noted(self, text: str, cut: str) -> str:
        if cut == text:
            return text
        self.found[text] = cut
        return type(text)(cut)


class RedactedStorage(ReadOnlyStorage):
    """`source` without its paths. A segment that has some becomes an overlay, whose files are held in memory.

    What has none is the same to the byte.
    """

    def __init__(self, source: Storage) -> None:
        self.url, self._source, self.redactor = source.url, source, Redactor()
        self._reader = ArrayReader(source)
        self._lines: dict[SegmentLine, SegmentLine] = {}
        self._made: dict[str, bytes] = {}

    def read(self, path: str) -> bytes:
        if manifest := re.fullmatch(r"revisions/(\d+)\.json", path):
            return self._manifest(int(manifest[1])) or self._source.read(path)
        return self._made[path] if path in self._made else self._source.read(path)

    def read_part(self, file: StoredFile, start: int, stop: int) -> bytes:
        if file.path in self._made:
            return self._made[file.path][start:stop]
        return self._source.read_part(file, start, stop)

    def forget(self, file: StoredFile) -> None:
        self._source.forget(file)

    def names(self, folder: str) -> list[str]:
        return self._source.names(folder)

    def _manifest(self, revision: int) -> bytes | None:
        manifest, redact = read_manifest(self._source, revision), self.redactor
        for line in manifest.segments:
            if line not in self._lines:
                self._lines[line] = self._line(Segment(line, self._reader))
        commit, schema = manifest.commit, manifest.schema
        rejected = [replace(entry, **redact(vars(entry))) for entry in commit.rejected]
        redacted = replace(
            manifest,
            commit=replace(commit, message=redact.message(commit.message), rejected=rejected),
            schema=replace(schema, hints=redact(schema.hints)),
            segments=[self._lines[line] for line in manifest.segments],
        )
        return None if redacted == manifest else redacted.encode()

    def _line(self, segment: Segment) -> SegmentLine:
        line, index = segment.line, segment.index
        metadata, sources = (
            list(map(self.redactor.metadata, segment.metadata)),
            self.redactor(index["sources"]),
        )
        if sources is index["sources"] and all(map(operator.is_, metadata, segment.metadata)):
            return line
        layout, contents = _metadata_array(metadata)
        # Readers cache files by their paths, so the id covers the content.
        digest = hashlib.sha256(b"".join([json.dumps(sources).encode(), *contents.values()])).hexdigest()
        folder = f"{line.id}-{digest[:8]}"
        files = {p: f for p, f in index["files"].items() if not p.startswith(f"{index['metadata']['path']}/")}
        for name, data in contents.items():
            files[f"{folder}/{name}"] = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            self._made[f"segments/{folder}/{name}"] = data
        own = {"sources": sources, "metadata": {"path": f"{folder}/_metadata", **layout}, "files": files}
        data = json.dumps(index | own, separators=(",", ":")).encode()
        self._made[f"segments/{folder}/index.json"] = data
        return replace(
            line,
            id=folder,
            index_sha256=hashlib.sha256(data).hexdigest(),
            index_bytes=len(data),
            bytes=len(data) + sum(file["bytes"] for file in files.values()),
        )


def same_but_for_paths(ours: SegmentLine, theirs: SegmentLine) -> bool:
    return theirs == ours or theirs.id.startswith(f"{ours.id}-") or ours.id.startswith(f"{theirs.id}-")


def _metadata_array(metadata: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The layout and the files of a Zarr group that has this array alone."""
    import zarr  # Slow to import.

    files: dict[str, Any] = {}
    rows = np.frombuffer(irregular.encode(metadata, 2**62), np.uint8)
    layout = write_array(zarr.create_group(zarr.storage.MemoryStore(files)), "_metadata", rows)
    return layout, {name: files[name].to_bytes() for name in sorted(files)}
