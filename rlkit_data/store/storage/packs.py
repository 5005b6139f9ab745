"""Packs: the small files of many segments joined, since the hub limits requests rather than bytes.

A pack is one line of JSON, {sha256: offset after that line}, and then the files. The catalog lists the
segments' folders in each pack. Both only repeat the dataset, so a reader does without any that fail it.
"""

import hashlib
import json
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

from rlkit_data.store.storage.base import StoredFile

FOLDER = "packs"
CATALOG = f"{FOLDER}/catalog.json"
MOST_FILE_BYTES = 1 << 20

Catalog = dict[str, list[str]]


def is_read(file: StoredFile) -> bool:
    """False for the files that are there for other Zarr readers alone."""
    return not file.path.endswith("/zarr.json") and file.path.split("/")[2] != "_episode_ends"


def belongs_in_a_pack(file: StoredFile) -> bool:
    return file.size <= MOST_FILE_BYTES and is_read(file)


def folder_of(file: StoredFile) -> str:
    return file.path.split("/")[1]


def encode(contents: Mapping[str, bytes]) -> bytes:
    """A pack of files, given by their SHA-256."""
    offsets = dict(zip(contents, accumulate(map(len, contents.values()), initial=0), strict=False))
    return b"".join([json.dumps(offsets).encode(), b"\n", *contents.values()])


def parse_catalog(data: bytes) -> Catalog:
    try:
        return {pack: list(map(str, folders)) for pack, folders in json.loads(data).items()}
    except (ValueError, TypeError, AttributeError):
        return {}


class Pack:
    """A pack on the local disk. Its methods raise ValueError if it is damaged."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            header = stream.readline()
        try:
            self._offsets = {sha256: len(header) + at for sha256, at in json.loads(header).items()}
        except (TypeError, AttributeError):
            raise ValueError(f"{path} is not a pack") from None

    def __contains__(self, file: StoredFile) -> bool:
        return file.sha256 in self._offsets

    def read(self, file: StoredFile) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(self._offsets[file.sha256])
            data = stream.read(file.size)
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise ValueError(f"{self.path} has a wrong copy of {file.path}")
        return data
