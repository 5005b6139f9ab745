"""What a converter is, and how the installed ones are found.

A converter is a module named in the entry-point group `rlkit_data.converters`. It streams and writes
nothing. Bad data becomes a `Rejected` or a `FormatError`; a bug still raises.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Protocol

from rlkit_data.episode import Episode


@dataclass(frozen=True)
class Rejected:
    """An input, or a part of one, that gave no episode."""

    source: str
    reason: str


@dataclass(frozen=True)
class Note:
    """Something the user should know, such as a renaming. Equal notes are reported once, with a count."""

    text: str


@dataclass(frozen=True)
class Flag:
    """An option that a converter adds to `rlkit-data convert`, named without its leading dashes."""

    name: str
    help: str
    switch: bool = False


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices.

    Attributes:
        renames: source key to field name, from `--map`; an empty name drops the key.
        trust_pickle: whether a pickle may run the code it names.
        flags: the converter's own `Flag`s that were given, by name.
    """

    renames: Mapping[str, str] = field(default_factory=dict)
    trust_pickle: bool = False
    flags: Mapping[str, Any] = field(default_factory=dict)


class Converter(Protocol):
    """It may also define `FLAGS`, and `SUFFIXES`: file endings that are rejected, not ignored, if unread.

    With a `narrate`, as `report.samples.Narrator` describes it, reports show its episodes as text.
    """

    def sniff(self, path: Path) -> bool:
        """Whether the content of this file or folder is in the format."""

    def read(self, path: Path, options: ReadOptions) -> Iterator[Episode | Rejected | Note]: ...


@cache
def installed_converters() -> dict[str, Converter]:
    found = sorted(entry_points(group="rlkit_data.converters"), key=lambda entry: entry.name)
    return {entry.name: entry.load() for entry in found}
