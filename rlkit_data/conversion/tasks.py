"""A task: a run of inputs that one worker turns into segments."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from rlkit_data.conversion.inputs import Input, unreadable
from rlkit_data.conversion.reading import Settings, admit, read_input
from rlkit_data.converter import Doubt, Note, Rejected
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


@dataclass(frozen=True)
class Task:
    """Running it twice is harmless: each run writes segments of its own, and only one run's are committed."""

    inputs: Sequence[Input]
    settings: Settings
    schema: Schema | None
    storage: Storage
    writer: str
    replacing: bool

    def run(self, progress: Progress = int) -> Outcome:
        outcome, segments = Outcome(self.schema), SegmentWriter(self.storage, self.writer)
        for found in self.inputs:
            try:
                source = found.source(found.checksum(), self.settings.fingerprint(), self.replacing)
            except OSError as error:
                outcome.rejected.append(unreadable(found.name, error))
            else:
                self._convert(found, source, segments, outcome, progress)
            progress(1)
        outcome.segments = segments.finish()
        return outcome

    def _convert(
        self, found: Input, source: Source, segments: SegmentWriter, outcome: Outcome, progress: Progress
    ) -> None:
        notes: dict[str, int] = {}
        misfits: list[Rejected] = []
        number = landed = 0
        for item in read_input(found, self.settings):
            if isinstance(item, Note | Doubt):
                notes[item.text] = 1
                continue
            if isinstance(item, Rejected):
                outcome.rejected.append(item)
            else:
                try:
                    episode, schema = admit(item, outcome.schema, self.settings)
                    episode = replace(episode, episode_id=item.episode_id or _episode_id(source, number))
                    segments.add(Record.of(episode, source))
                    outcome.schema, landed = schema, landed + 1
                except FormatError as error:
                    misfits.append(
                        Rejected(f"{found.name}#{item.metadata.get('member', number)}", str(error))
                    )
            number += 1
            progress(0)
        if len(misfits) == number and len({misfit.reason for misfit in misfits}) == 1:
            misfits = [Rejected(found.name, misfits[0].reason)]
        outcome.rejected += dict.fromkeys(misfits)
        if landed or not number:
            outcome.notes.update(notes)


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
