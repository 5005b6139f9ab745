"""Pokemon Showdown battles: the converter, and its pieces for use from Python."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rlkit_data.converter import Flag, Item, ReadOptions
from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_converters.showdown.choices.codec import DOUBLES, SINGLES, VGC, ActionCodec
    from rlkit_converters.showdown.episodes import to_episode
    from rlkit_converters.showdown.features.embedder import Embedder
    from rlkit_converters.showdown.iterator import BattleIterator, Decision
    from rlkit_converters.showdown.live import LiveBattle
    from rlkit_converters.showdown.parsing.record import BattleRecord
    from rlkit_converters.showdown.schema import choose_codec, codec_of
    from rlkit_schemas import Schema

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

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "choices.codec": ["DOUBLES", "SINGLES", "VGC", "ActionCodec"],
        "features.embedder": ["Embedder"],
        "episodes": ["to_episode"],
        "iterator": ["BattleIterator", "Decision"],
        "live": ["LiveBattle"],
        "narration": ["narrate", "narrate_final_state"],
        "parsing.record": ["BattleRecord"],
        "schema": ["choose_codec", "codec_of"],
    },
)

SUFFIXES = (".log.json", ".log.json.gz", ".log.gz")
FLAGS = (
    Flag("format", "Keep only these, by action space (singles, doubles, vgc) or id (gen9ou,gen9vgc*)."),
    Flag("features", "The set simple, raw, full (the default), or names and patterns joined by commas."),
    Flag("action-space", "Use this action space, such as doubles for VGC among other doubles."),
    Flag("omniscient", "Put the opponent's hidden sets and exact HP in the states.", switch=True),
    Flag("min-rating", "Keep only the players with at least this rating."),
    Flag("generation", "Of the logs that state none; by default the earliest that fits each."),
    Flag("no-hindsight", "Do not fill in a player's own team from later in a replay.", switch=True),
    Flag("keep-names", "Store the players' names as metadata.", switch=True),
    Flag("keep-chat", "Store the chat, with its authors' names, as metadata.", switch=True),
)


def sniff(path: Path) -> bool:
    from rlkit_converters.showdown.parsing.archives import holds_logs

    return path.is_file() and holds_logs(path)


def kind_of(schema: "Schema") -> str | None:
    from rlkit_converters.showdown.choices.codec import CODECS

    space = schema.hints.get("action_space")
    return space if space in CODECS else None


def read(path: Path, options: ReadOptions) -> Iterator[Item]:
    from rlkit_converters.showdown.converter import read_battles

    return read_battles(path, options)
