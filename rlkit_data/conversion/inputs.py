"""Finding the inputs in the sources, in natural order."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlkit_data.conversion.report import Report
from rlkit_data.converter import Converter, Rejected
from rlkit_data.errors import RlkitError
from rlkit_data.progress import progress_bar


@dataclass(frozen=True)
class Input:
    """A file or folder that one converter reads. `name` is its path relative to the source."""

    path: Path
    name: str
    converter: str
    size: int

    def checksum(self) -> str:
        if self.path.is_file():
            return _file_checksum(self.path)
        lines = (f"{_file_checksum(f)} {f.relative_to(self.path).as_posix()}\n" for f in _files(self.path))
        return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def find_inputs(sources: Sequence[Path], converters: Mapping[str, Converter], report: Report) -> list[Input]:
    """Files that no converter claims go to the report: as rejected if they look meant, else as ignored."""
    inputs = []
    with progress_bar(None, "finding files", " files") as bar:
        for source in sources:
            if not source.exists():
                raise RlkitError(f"{source} does not exist. Check the path.")
            if _is_dataset(source):
                raise RlkitError(f"{source} is already a dataset. Open it with load_dataset.")
            for found in _Search(source, converters, report).walk(source):
                inputs.append(found)
                bar.update()
    return inputs


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """episode_2 comes before episode_10."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)], path.name


def unreadable(name: str, error: OSError) -> Rejected:
    return Rejected(
        name, f"it cannot be read ({error.strerror or error}). Check the path and its permissions."
    )


class _Search:
    def __init__(self, source: Path, converters: Mapping[str, Converter], report: Report) -> None:
        self.source, self.converters, self.report = source, converters, report
        self.suffixes = tuple(suffix for c in converters.values() for suffix in getattr(c, "SUFFIXES", ()))

    def walk(self, path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Input]:
        name = path.relative_to(self.source).as_posix() if above else path.absolute().name
        hidden = path.name.startswith(".") or path.name == "__MACOSX"
        try:
            if above and hidden:
                self.report.ignored.append(name)
            elif converter := self._claimant(path):
                size = sum(file.stat().st_size for file in (_files(path) if path.is_dir() else [path]))
                yield Input(path.absolute(), name, converter, size)
            elif path.is_dir():
                if path.resolve() not in above and not _is_dataset(path):  # Links can form a loop.
                    for child in sorted(path.iterdir(), key=natural_key):
                        yield from self.walk(child, above | {path.resolve()})
            elif not above or path.name.lower().endswith(self.suffixes):
                self.report.rejected.append(Rejected(name, self._why_unread(path)))
            else:
                self.report.ignored.append(name)
        except OSError as error:
            self.report.rejected.append(unreadable(name, error))

    def _claimant(self, path: Path) -> str | None:
        if not (path.is_file() or path.is_dir()):  # Opening a pipe would wait for ever.
            return None
        return next((name for name, converter in self.converters.items() if converter.sniff(path)), None)

    def _why_unread(self, path: Path) -> str:
        if path.stat().st_size == 0:
            return "it is empty. Delete it, or log the episode again."
        with path.open("rb") as file:
            head = file.read(24)
        if head.startswith(b"version https://git-lfs"):
            return "it is a Git LFS pointer, not the data. Run `git lfs pull`."
        return (
            f"it starts with {head!r} and is in no format that is read here ({', '.join(self.converters)}). "
            "Unpack it if it is an archive, or move it away."
        )


def _is_dataset(path: Path) -> bool:
    return (path / "revisions").is_dir() and (path / "segments").is_dir()


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
