"""What a converter is, and how the installed ones are found.

A converter is a module named in the entry-point group `rlkit_data.converters`. It streams and writes
nothing. Bad data becomes a `Rejected` or a `FormatError`; a bug still raises.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from rlkit_data.episode import Episode
from rlkit_data.system.plugins import find_plugins, load_plugin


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
class Doubt:
    """A reading that the content could not confirm, and the flag that decides it.

    It is reported as a warning, and `--strict` refuses the input.
    """

    text: str


@dataclass(frozen=True)
class Reading:
    """How the next episode was found, for `convert` to show.

    Attributes:
        keys: pairs of a field and the source's key behind it.
        end: why the episode ends there, to follow the word "where".
    """

    layout: str
    keys: tuple[tuple[str, str], ...]
    end: str


@dataclass(frozen=True)
class Elsewhere:
    """Stands for episodes of another kind than `ReadOptions.kind`. They get a dataset of their own."""

    kind: str


Item = Episode | Rejected | Note | Doubt | Reading | Elsewhere
"""What a converter yields."""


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
        time_limit: from `--time-limit`, for logs that run on without a mark at a time-out.
        layout: from `--layout`, what the rows mean; by default the content decides.
        encoding, decimal: of text, from `--encoding` and `--decimal` ("point" or "comma").
        kind: that of the dataset being written, for a converter that has `kind_of`. With None, any will do.
    """

    renames: Mapping[str, str] = field(default_factory=dict)
    trust_pickle: bool = False
    flags: Mapping[str, Any] = field(default_factory=dict)
    time_limit: int | None = None
    layout: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    kind: str | None = None


@dataclass(frozen=True)
class Part:
    """Some episodes of a folder. `convert` gives each part to a worker, and skips one that it already has.

    Attributes:
        path: the file in the folder that the episodes name as their source. Parts may share it.
        read: stands in for the converter's own, and must survive pickling.
        companions: the further files that hold the episodes' steps.
        stamp: whatever else decides what the episodes are. If it changes, the part counts as changed.
    """

    path: Path
    read: Callable[[ReadOptions], Iterator[Item]]
    companions: tuple[Path, ...] = ()
    stamp: str = ""


class Converter(Protocol):
    """The first line of its docstring is shown by `rlkit-data formats`. It may also define:

    - `FLAGS`: its own options.
    - `SUFFIXES`: file endings that are rejected, not ignored, if unread.
    - `resembles(path)`, if it reads a general container such as CSV. It is then asked after the others, and
      also gets files whose keys it does not know, if they look meant: `--map` may name those keys.
    - `LAYOUTS`: the values of `--layout` that it follows.
    - `companions(path)`: the further files that it reads with this one, which are no inputs of their own.
    - `parts(folder)`, if its folders are large or grow: it yields each `Part`, and a `Rejected` or a `Note`
      for what belongs to none. `convert` then reads the parts, and does not call `read`.
    - `kind_of(schema)`, if its episodes come in kinds that no one dataset can hold: a word for that of a
      schema, or None for a foreign one. `read` then yields `Elsewhere` for all but `ReadOptions.kind`.
    - `narrate`, as `report.samples.Narrator` describes it, so that reports show its episodes as text.
    """

    def sniff(self, path: Path) -> bool:
        """Whether the content of this file or folder is in the format."""

    def read(self, path: Path, options: ReadOptions) -> Iterator[Item]: ...


@cache
def installed_converters() -> dict[str, Converter]:
    """By name, in the order in which they are asked."""
    found = {name: load_plugin(entry) for name, entry in find_plugins("rlkit_data.converters").items()}
    return dict(sorted(found.items(), key=lambda item: (hasattr(item[1], "resembles"), item[0])))


def known_layouts() -> list[str]:
    """The values of `--layout`."""
    lists = (getattr(converter, "LAYOUTS", ()) for converter in installed_converters().values())
    return list(dict.fromkeys(name for names in lists for name in names))
