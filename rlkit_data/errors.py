"""Expected errors. Each names the file, the cause and the fix; the command prints it without a traceback."""

import importlib
from types import ModuleType


class RlkitError(Exception):
    """The base of every expected error."""


class FormatError(RlkitError, ValueError):
    """An episode or a source file is malformed, or does not fit the dataset."""


class DatasetNotFoundError(RlkitError, FileNotFoundError):
    """There is no such dataset or revision."""


class DamageError(RlkitError):
    """A stored file is missing or differs from what was written."""

    def __init__(self, file: str, cause: str = "") -> None:
        super().__init__(file, cause)
        self.file, self.cause = file, cause

    def __str__(self) -> str:
        if not self.cause:  # torch's DataLoader raises a worker's error again from its text alone.
            return self.file
        return (
            f"{self.file} is damaged: {self.cause}. Restore it from a copy, open an earlier revision, or "
            "convert the sources into a new dataset; `rlkit-data verify` lists all damage."
        )


class StorageError(RlkitError, OSError):
    """The disk or the remote store refused a read or a write."""


class UnknownCommitError(StorageError):
    """The storage failed during a commit, and cannot tell yet whether it landed."""


class UnreachableError(StorageError):
    """The hub did not answer."""


class LoaderStateError(RlkitError, ValueError):
    """A saved state belongs to another loader."""


class SettingError(RlkitError, ValueError):
    """An algorithm, an environment or a setting does not exist, or a value is out of range."""


class UnsuitableError(RlkitError, ValueError):
    """A dataset, an environment or an input does not suit the algorithm or the trained model."""


class DivergenceError(RlkitError, FloatingPointError):
    """A loss or a gradient became NaN or infinite."""


class RunError(RlkitError):
    """A run folder is missing, damaged, in use, or not the one that was asked for."""


class MissingExtraError(RlkitError, ImportError):
    """A feature needs an optional dependency."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"This needs {error.name}. Run: pip install 'rlkit-data[{extra}]'") from None
