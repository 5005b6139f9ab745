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


class StorageError(RlkitError, OSError):
    """The disk or the remote store refused a read or a write."""


class MissingExtraError(RlkitError, ImportError):
    """A feature needs an optional dependency."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"This needs {error.name}. Run: pip install 'rlkit-data[{extra}]'") from None
