"""What becomes of battles that are read as a spectator's replays.

    python -m benchmarks.battles.replays FOLDER...

Each folder holds logs of any kind. Of a server log only the events are kept.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.battles.rates import print_rates
from rlkit_converters.showdown import (
    ActionCodec,
    BattleIterator,
    BattleRecord,
    Embedder,
    choose_codec,
    to_episode,
)
from rlkit_converters.showdown.parsing.archives import unpack
from rlkit_converters.showdown.parsing.choice_strings import DECISION_KINDS, TEAM_PREVIEW, parse_choice
from rlkit_converters.showdown.parsing.protocol import SIDES
from rlkit_data import Episode
from rlkit_data.errors import FormatError

IDS = Embedder("own.*_id")
RATES = {
    "battles rejected": ("rejected", "battles"),
    "choices known": ("known", "decisions"),
    "labels that name an empty slot": ("empty", "labels"),
    "known choices that needed an amended request": ("amended", "known"),
    "known choices outside their mask": ("outside", "known"),
}


def replays_in(folder: Path) -> Iterator[list[str]]:
    """The lines of each log."""
    return (member.contents()["lines"] for path in sorted(folder.iterdir()) for member in unpack(path))


def as_replay(log: dict[str, Any]) -> BattleRecord:
    return BattleRecord.from_lines(log["log"])


def foe_columns(names: Sequence[str]) -> list[int]:
    """The features of the foe's side alone, without its match-ups against the viewer's."""
    return [column for column, name in enumerate(names) if re.match(r"foe\.(?!.*vs\.)", name)]


def named_features(episode: Episode, codec: ActionCodec) -> Iterator[list[str]]:
    """For each step, the ids of the moves and Pokemon that its action names."""
    for action, kind in zip(episode["actions"], episode["decision_kinds"], strict=True):
        is_label = action >= 0 and DECISION_KINDS[kind] != TEAM_PREVIEW
        yield [
            f"own.{slot}.move.{part.number}.move_id"
            if part.verb == "move"
            else f"own.{part.number}.species_id"
            for slot, part in enumerate(parse_choice(codec.decode(action)) if is_label else (), start=1)
            if part.verb != "pass"
        ]


def score(record: BattleRecord) -> Counter[str]:
    counts: Counter[str] = Counter()
    codec, columns = choose_codec(record), {name: column for column, name in enumerate(IDS.feature_names)}
    for side in (side for side in SIDES if record.timeline.points[side]):
        episode = to_episode(record, side, IDS)
        steps = zip(BattleIterator(record, side), episode["states"], episode["actions"], strict=True)
        for (decision, state, action), names in zip(steps, named_features(episode, codec), strict=True):
            counts.update(
                decisions=1,
                known=int(action >= 0),
                labels=bool(names),
                empty=any(state[columns[name]] < 0 for name in names),
                amended="amended" in decision.request,
                outside=int(action >= 0 and not codec.mask(decision.request)[action]),
            )
    return counts


def score_folder(folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for lines in replays_in(folder):
        counts["battles"] += 1
        try:
            counts.update(score(BattleRecord.from_lines(lines)))
        except FormatError:
            counts["rejected"] += 1
    return counts


if __name__ == "__main__":
    print_rates(__doc__, score_folder, RATES)
