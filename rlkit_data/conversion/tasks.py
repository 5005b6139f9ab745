"""A task: a run of inputs that one worker turns into segments."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from rlkit_data.conversion.inputs import Input, unreadable
from rlkit_data.conversion.reading import Settings, admit, read_input
from rlkit_data.conversion.summary import AS_DEFINED, Summary
from rlkit_data.converter import Doubt, Elsewhere, Note, Reading, Rejected
from rlkit_data.episode import Episode, cameras
from rlkit_data.errors import FormatError
from rlkit_data.store.manifest import SegmentLine
from rlkit_data.store.record import Record
from rlkit_data.store.segment import Source
from rlkit_data.store.segment_writer import SEGMENT_BYTES, SegmentWriter
from rlkit_data.store.storage import Storage
from rlkit_schemas import Schema

_MOST_FILES = 1024  # Small files can be slow ones, and progress is reported by task.
_WORTH_A_PROCESS = 16 << 20, 100  # bytes or files

Progress = Callable[[int], object]
"""Is told how many more inputs are done, and 0 for each episode, as one input may take long."""


@dataclass
class Outcome:
    schema: Schema | None
    segments: list[SegmentLine] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    doubts: list[tuple[str, str]] = field(default_factory=list)  # Each with its file.
    summaries: dict[object, Summary] = field(default_factory=dict)
    elsewhere: dict[str, dict[Input, None]] = field(default_factory=dict)  # By kind, the inputs that have it.
    files: int = 0
    ends: list[tuple[int, bool]] = field(
        default_factory=list
    )  # Of a dry run: each length, and if it terminated.

    def count(self, found: Input, reading: Reading, episode: Episode) -> object:
        """Returns the key of the summary that the episode went into."""
        kind = found.converter, reading.layout, reading.keys
        if kind not in self.summaries:
            self.summaries[kind] = Summary.of(found.converter, found.name, reading, episode)
        self.summaries[kind].count(episode, reading)
        return kind


@dataclass(frozen=True)
class Task:
    """Running it twice is harmless: each run writes segments of its own, and only one run's are committed.

    `destination` is the storage and the id of the transaction. Without one it is a dry run.
    """

    inputs: Sequence[Input]
    settings: Settings
    schema: Schema | None
    replacing: bool
    destination: tuple[Storage, str] | None = None

    def run(self, progress: Progress = int) -> Outcome:
        outcome = Outcome(self.schema)
        segments = SegmentWriter(*self.destination) if self.destination else None
        for found in self.inputs:
            try:
                source = found.source(found.checksum(), self.settings.fingerprint(), self.replacing)
            except OSError as error:
                outcome.rejected.append(unreadable(found.name, error))
            else:
                self._convert(found, source, segments, outcome, progress)
            progress(1)
        outcome.segments = segments.finish() if segments is not None else []
        return outcome

    def _convert(
        self,
        found: Input,
        source: Source,
        segments: SegmentWriter | None,
        outcome: Outcome,
        progress: Progress,
    ) -> None:
        remarks: dict[Note | Doubt, None] = {}
        misfits: list[Rejected] = []
        kinds: set[object] = set()
        number, reading, belongs_here = 0, AS_DEFINED, True
        for item in read_input(found, self.settings):
            if isinstance(item, Note | Doubt):
                remarks[item] = None
                continue
            if isinstance(item, Reading):
                reading = item
                continue
            if isinstance(item, Elsewhere):
                outcome.elsewhere.setdefault(item.kind, {})[found] = None
                belongs_here = False
                continue
            if isinstance(item, Rejected):
                outcome.rejected.append(item)
            else:
                try:
                    episode, schema = admit(item, outcome.schema, self.settings)
                    episode = replace(episode, episode_id=item.episode_id or _episode_id(source, number))
                    if video := self.settings.video:
                        cameras.check_spared(video, schema)
                        remarks |= dict.fromkeys(map(Note, cameras.choices(episode, video)))
                        episode = episode if segments is None else cameras.encode_cameras(episode, video)
                    record = Record.of(episode, source)
                    if segments is not None:
                        segments.add(record)
                    else:
                        outcome.ends.append((record.row["length"], record.row["terminated"]))
                    outcome.schema = schema
                    kinds.add(outcome.count(found, reading, episode))
                except FormatError as error:
                    misfits.append(
                        Rejected(f"{found.name}#{item.metadata.get('member', number)}", str(error))
                    )
            number += 1
            progress(0)
        if len(misfits) == number and len({misfit.reason for misfit in misfits}) == 1:
            misfits = [Rejected(found.name, misfits[0].reason)]
        outcome.rejected += dict.fromkeys(misfits)
        outcome.files += bool(kinds)
        for kind in kinds:
            outcome.summaries[kind].files += 1
        if kinds or (belongs_here and not number):
            outcome.notes.update(remark.text for remark in remarks if isinstance(remark, Note))
            outcome.doubts += [(remark.text, found.name) for remark in remarks if isinstance(remark, Doubt)]


def divide(inputs: Sequence[Input], workers: int) -> list[Sequence[Input]]:
    """Consecutive runs of about equal size: one segment each, or smaller to give every worker a share."""
    sizes = np.array([found.size for found in inputs], float)
    costs = np.maximum(sizes, SEGMENT_BYTES / _MOST_FILES)
    count = int(-(-costs.sum() // SEGMENT_BYTES))
    worthwhile = int(max(sizes.sum() // _WORTH_A_PROCESS[0], len(inputs) // _WORTH_A_PROCESS[1]))
    count = max(count, min(worthwhile, -(-count // workers) * workers))
    runs = (np.cumsum(costs) - costs / 2) * count // costs.sum()
    cuts = [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(inputs)]
    return [inputs[start:stop] for start, stop in pairwise(cuts) if stop > start]


def _episode_id(source: Source, number: int) -> str:
    """The same for the same input, wherever and whenever it is converted."""
    text = f"{source.path}\n{source.checksum}\n{number}"
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
