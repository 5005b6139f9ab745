"""Pokemon Showdown battles: the converter, and its pieces for use from Python. See docs/battles.md."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlkit_data.converter import Flag, Note, ReadOptions, Rejected

if TYPE_CHECKING:
    from rlkit_converters.showdown.codec import DOUBLES, SINGLES, VGC, ActionCodec
    from rlkit_converters.showdown.embedder import Embedder
    from rlkit_converters.showdown.episodes import to_episode
    from rlkit_converters.showdown.iterator import BattleIterator, Decision
    from rlkit_converters.showdown.live import LiveBattle
    from rlkit_converters.showdown.record import BattleRecord
    from rlkit_converters.showdown.schema import choose_codec, codec_of
    from rlkit_data.episode import Episode

__all__ = [
    "DOUBLES",
    "SINGLES",
    "VGC",
    "ActionCodec",
    "BattleIterator",
    "BattleRecord",
    "Decision",
    "Embedder",
    "LiveBattle",
    "choose_codec",
    "codec_of",
    "to_episode",
]

# Loaded on first use, as every `convert` imports this module just to list its flags.
_MODULES = {
    **dict.fromkeys(("DOUBLES", "SINGLES", "VGC", "ActionCodec"), "codec"),
    **dict.fromkeys(("BattleIterator", "Decision"), "iterator"),
    **dict.fromkeys(("choose_codec", "codec_of"), "schema"),
    "BattleRecord": "record",
    "Embedder": "embedder",
    "LiveBattle": "live",
    "to_episode": "episodes",
}

SUFFIXES = (".log.json", ".log.json.gz", ".log.gz")
FLAGS = (
    Flag(
        "format", "Battles: keep only these, by action space (singles, doubles, vgc) or id (gen9ou,gen9vgc*)."
    ),
    Flag("features", "Battles: simple, raw, full (the default), or names and patterns joined by commas."),
    Flag("action-space", "Battles: use this action space, such as doubles for VGC among other doubles."),
    Flag("omniscient", "Battles: put the opponent's hidden sets and exact HP in the states.", switch=True),
    Flag("keep-names", "Battles: store the players' names as metadata.", switch=True),
    Flag("keep-chat", "Battles: store the chat, with its authors' names, as metadata.", switch=True),
)


def sniff(path: Path) -> bool:
    from rlkit_converters.showdown.archives import holds_logs

    return path.is_file() and holds_logs(path)


def read(path: Path, options: ReadOptions) -> "Iterator[Episode | Rejected | Note]":
    from rlkit_converters.showdown.converter import read_battles

    return read_battles(path, options)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
