"""Reads a file of one or many battles for `rlkit-data convert`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

from rlkit_converters.showdown.choices.codec import CODECS, ActionCodec
from rlkit_converters.showdown.episodes import to_episode
from rlkit_converters.showdown.features.embedder import Embedder
from rlkit_converters.showdown.parsing.archives import unpack
from rlkit_converters.showdown.parsing.protocol import OPPONENT, SIDES, to_id
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.schema import choose_codec
from rlkit_data.conversion.action_spaces import CONTINUOUS, DISCRETE
from rlkit_data.converter import Doubt, Note, ReadOptions, Rejected
from rlkit_data.episode import Episode
from rlkit_data.errors import FormatError, RlkitError


def read_battles(path: Path, options: ReadOptions) -> Iterator[Episode | Rejected | Note | Doubt]:
    flags = options.flags
    embedder, forced = _embedder(flags.get("features", "full")), _forced_codec(flags)
    found = False
    for member in unpack(path):
        found = True
        try:
            text, warning = member.decode(options.encoding)
            record = BattleRecord.from_text(text)
            if warning:
                yield Doubt(warning)
            yield from _convert(record, member.name, embedder, forced, flags)
        except FormatError as error:
            yield Rejected(f"{path}/{member.name}" if member.name else str(path), str(error))
    if not found:
        yield Rejected(str(path), "it is empty or holds no Showdown battle. Copy it again, or leave it out.")


def _convert(
    record: BattleRecord,
    member: str,
    embedder: Embedder,
    forced: ActionCodec | None,
    flags: Mapping[str, Any],
) -> list[Episode | Note]:
    """A list, so that a battle lands with both of its sides or not at all."""
    codec = choose_codec(record)
    if "format" in flags and not _is_wanted(flags["format"], record.header.format, codec):
        return [Note(f"--format left out battles of {record.header.format} (action space: {codec.name}).")]
    if not any(record.timeline.points.values()):
        return [Note("A battle that ended before its first decision gives no episode.")]
    results: list[Episode | Note] = []
    for side in SIDES:
        episode = to_episode(
            record, side, embedder, forced or codec, omniscient=bool(flags.get("omniscient"))
        )
        extras: dict[str, Any] = {"member": member} if member else {}
        if flags.get("keep-names"):
            players = record.header.players
            extras |= {"player": players.get(side), "opponent": players.get(OPPONENT[side])}
        if flags.get("keep-chat"):
            extras["chat"] = list(record.chat)
        results.append(replace(episode, metadata={**episode.metadata, **extras}))
    if record.timeline.misfits:
        results.append(Note("An inputLog stopped fitting its log; later choices were read from the events."))
    return results


def _is_wanted(formats: str, format: str, codec: ActionCodec) -> bool:
    patterns = ["*".join(map(to_id, wanted.split("*"))) for wanted in formats.split(",")]
    return any(pattern == codec.name or fnmatchcase(format, pattern) for pattern in patterns)


@lru_cache(maxsize=4)
def _embedder(features: str) -> Embedder:
    try:
        return Embedder(features)
    except FormatError as error:  # The option is at fault, not the file.
        raise RlkitError(f"--features: {error}") from error


def _forced_codec(flags: Mapping[str, Any]) -> ActionCodec | None:
    name = flags.get("action-space")
    if name not in (None, *CODECS, CONTINUOUS, DISCRETE):
        raise RlkitError(f"--action-space is '{name}'. Choose one of {', '.join(CODECS)}.")
    return CODECS.get(name or "")
