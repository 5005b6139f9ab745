"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlkit_data.errors import RlkitError, StorageError


@contextmanager
def atomic_output(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Where to write a file or a folder, which is moved to `path` when the block ends without an error.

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
