"""Reads a file of one or many battles for `rlkit-data convert`."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rlkit_converters.showdown.choices.codec import CODECS, ActionCodec
from rlkit_converters.showdown.dex import LATEST_GENERATION
from rlkit_converters.showdown.episodes import to_episodes
from rlkit_converters.showdown.features.embedder import load_embedder
from rlkit_converters.showdown.parsing.archives import unpack
from rlkit_converters.showdown.parsing.protocol import OPPONENT, SIDES, to_id
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.schema import choose_codec
from rlkit_data.conversion.action_spaces import CONTINUOUS, DISCRETE
from rlkit_data.converter import Doubt, Elsewhere, Item, Note, ReadOptions, Rejected
from rlkit_data.errors import FormatError, RlkitError


def read_battles(path: Path, options: ReadOptions) -> Iterator[Item]:
    reader, found = _Reader(options), False
    for member in unpack(path, options.encoding):
        found = True
        try:
            record = BattleRecord.from_lines(**member.contents(), generation=reader.generation)
            if member.warning:
                yield Doubt(member.warning)
            yield from reader.convert(record, member.name)
        except FormatError as error:
            yield Rejected(f"{path}/{member.name}" if member.name else str(path), str(error))
    if not found:
        yield Rejected(str(path), "it is empty or holds no Showdown battle. Copy it again, or leave it out.")


class _Reader:
    """The user's choices, checked once. A wrong one is the fault of no file, so it is no `FormatError`."""

    def __init__(self, options: ReadOptions) -> None:
        self.flags, self.kind = options.flags, options.kind
        try:
            self.embedder = load_embedder(self.flags.get("features", "full"))
        except FormatError as error:
            raise RlkitError(f"--features: {error}") from error
        space = self.flags.get("action-space")
        if space not in (None, *CODECS, CONTINUOUS, DISCRETE):
            raise RlkitError(f"--action-space is '{space}'. Choose one of {', '.join(CODECS)}.")
        self.forced_codec = CODECS.get(space or "")
        self.generation = self._number("generation", 1, LATEST_GENERATION)
        self.min_rating = self._number("min-rating", 0, 9999)

    def _number(self, flag: str, low: int, high: int) -> int | None:
        if flag not in self.flags:
            return None
        if not (text := str(self.flags[flag])).isdecimal() or not low <= int(text) <= high:
            raise RlkitError(f"--{flag} is '{text}'. Give a whole number from {low} to {high}.")
        return int(text)

    def convert(self, record: BattleRecord, member: str) -> list[Item]:
        """A list, so that a battle lands with all of its wanted sides or not at all."""
        header, flags, codec = record.header, self.flags, choose_codec(record)
        if "format" in flags and not _is_wanted(flags["format"], header.format, codec):
            return [Note(f"--format left out battles of {header.format} (action space: {codec.name}).")]
        sides = [side for side in SIDES if header.ratings.get(side, 0) >= (self.min_rating or 0)]
        items: list[Item] = []
        if len(sides) < len(SIDES):
            items.append(Note(f"--min-rating left out players who are unrated or below {self.min_rating}."))
        if not sides:
            return items
        if not any(record.timeline.points.values()):
            return [Note("A battle that ended before its first decision gives no episode.")]
        if self.forced_codec is None and self.kind not in (None, codec.name):
            return [Elsewhere(codec.name)]
        views = {"omniscient": bool(flags.get("omniscient")), "hindsight": not flags.get("no-hindsight")}
        for episode in to_episodes(record, sides, self.embedder, self.forced_codec or codec, **views):
            extras = self._extras(record, episode.metadata["side"], member)
            items.append(replace(episode, metadata={**episode.metadata, **extras}) if extras else episode)
        return items + [Note(text) for text, applies in self._remarks(record).items() if applies]

    def _extras(self, record: BattleRecord, side: str, member: str) -> dict[str, Any]:
        extras: dict[str, Any] = {"member": member} if member else {}
        if self.flags.get("keep-names"):
            players = record.header.players
            extras |= {"player": players.get(side), "opponent": players.get(OPPONENT[side])}
        if self.flags.get("keep-chat"):
            extras["chat"] = list(record.chat)
        return extras

    def _remarks(self, record: BattleRecord) -> dict[str, object]:
        header = record.header
        recalled = len(record.teams) < len(SIDES) and not self.flags.get("no-hindsight")
        return {
            "Each player's own team is filled in from all of the replay; --no-hindsight leaves it as seen.": (
                recalled
            ),
            f"A log that states no generation was read as of generation {header.generation}, the earliest "
            "that fits it; --generation chooses another.": not header.generation_stated,
            "An inputLog stopped fitting its log; later choices were read from the events.": (
                record.timeline.misfits
            ),
        }


def _is_wanted(formats: str, format: str, codec: ActionCodec) -> bool:
    patterns = ["*".join(map(to_id, wanted.split("*"))) for wanted in formats.split(",")]
    return any(pattern == codec.name or fnmatchcase(format, pattern) for pattern in patterns)
