"""The folder of a saved model, be it a run or a chart: JSON and safetensors, and never a pickle."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from safetensors import SafetensorError

from rlkit_data.errors import RunError
from rlkit_data.system.atomic import atomic_file

PARTIAL = ".partial"


class ModelFolder:
    """Each file is replaced in one step, so a kill leaves none half written.

    Args:
        kind, command: for messages, what the folder holds and which command writes it.
        description: the name of the JSON file, which has the folder's `version`.
    """

    version: ClassVar[int] = 1
    required_keys: ClassVar[tuple[str, ...]] = ("version",)

    def __init__(self, path: Path, kind: str, command: str, description: str) -> None:
        self.path, self._kind, self._file = path, kind, path / description
        self._command = f"`rlkit-data {command}`"

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def exists(self) -> bool:
        return self._file.is_file()

    def read_description(self) -> dict[str, Any]:
        if not self.exists():
            raise RunError(
                f"{self.path} is not a {self._kind} folder: it has no {self._file.name}. "
                f"Give one that {self._command} wrote."
            )
        with self.blaming(self._file):
            description = dict(json.loads(self._file.read_bytes()))
        if description.get("version", 0) not in range(self.version + 1):
            raise RunError(
                f"{self._file} is from a newer release (version {description['version']}). Upgrade."
            )
        if missing := [key for key in self.required_keys if key not in description]:
            raise RunError(
                f"{self._file} has no {missing[0]!r}, so {self._command} did not write it. Check the path."
            )
        return description

    def write_description(self, description: Mapping[str, Any]) -> None:
        self.write(
            self._file.name, json.dumps({"version": self.version, **description}, indent=2).encode() + b"\n"
        )

    def write(self, name: str, content: bytes) -> None:
        with atomic_file(self.path / name, draft_name=PARTIAL, durable=True) as file:
            file.write(content)

    @contextmanager
    def blaming(self, path: Path) -> Iterator[None]:
        """If the block cannot make sense of what it reads, that counts as damage to `path`."""
        try:
            yield
        except (OSError, ValueError, TypeError, LookupError, SafetensorError) as error:
            cause = repr(error) if isinstance(error, TypeError | LookupError) else error
            raise RunError(f"{path} is damaged: {cause}. Restore it, or run {self._command} again.") from None
