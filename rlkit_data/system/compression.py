"""Compressed files, known by their first bytes."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from typing import Any

COMPRESSED_SUFFIXES = ("", ".gz", ".bz2", ".xz")
ZIP_MAGIC = b"PK\x03\x04"
_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}


def decompressor(head: bytes) -> Callable[..., Any] | None:
    """What opens a path or a stream that starts with `head`; None if it is not gzip, bzip2 or xz."""
    opener: Any = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    return opener
