"""Outputs that appear whole or not at all."""

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rlkit_data.errors import RlkitError, StorageError


@contextlib.contextmanager
def atomic_file(path: Path, *, draft_name: str | None = None, durable: bool = False) -> Iterator[BinaryIO]:
    """An open file that replaces `path` when the block ends without an error. The caller explains an OSError.

    Args:
        draft_name: of the file until then, which a killed process leaves beside `path`. By default a random
            one that ends in ".draft", so that several processes may write the same path.
        durable: wait until the content is on the disk, so that a power cut cannot leave an empty file.
    """
    draft = path.with_name(draft_name or f"{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def atomic_output(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Where to write a user's file or folder, which moves to `path` when the block ends without an error.

    An empty folder counts as free. With `overwrite` the caller vouches for whatever else is at `path`.
    """
    if "://" in os.fspath(path):
        raise RlkitError(f"{path} is a URL. Write to a local path, and copy the result there.")
    target = Path(path).expanduser().resolve()
    try:
        _check_free(target, path, overwrite)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".draft", ".", target.parent) as folder:
            draft = Path(folder, "new", target.name)
            draft.parent.mkdir()
            yield draft
            _check_free(target, path, overwrite)
            if target.is_dir() and draft.is_file() and any(target.iterdir()):
                raise RlkitError(f"{path} is a folder. Give the name of a file.")
            if target.is_dir() or (draft.is_dir() and target.exists()):
                shutil.move(target, Path(folder, "old"))
            draft.replace(target)
    except OSError as error:
        if isinstance(error, RlkitError):
            raise
        cause = os.strerror(error.errno) if error.errno else error
        raise StorageError(
            f"{path} cannot be written ({cause}). Check the path, its permissions and the free space."
        ) from error


def _check_free(target: Path, shown: object, overwrite: bool) -> None:
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise RlkitError(f"{shown} is a device or a pipe. Give the name of a file.")
    if not overwrite and target.exists() and (target.is_file() or any(target.iterdir())):
        raise RlkitError(f"{shown} exists. Choose another path, or pass --overwrite.")
