"""Deciding, against the latest revision, which inputs are new and which episodes they replace."""

from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from rlkit_data.conversion.inputs import Input
from rlkit_data.conversion.report import Report
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import Commit, SegmentLine
from rlkit_data.store.segment import Segment, Source
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.transaction import Draft, Transaction
from rlkit_schemas import Schema

_MOST_REJECTED_IN_MANIFEST = 1000


class Deduplication:
    """`settings` is this run's fingerprint. With `replace`, a file read with another one counts as new.

    Attributes:
        segments: the new ones in the last draft.
    """

    def __init__(self, settings: str, replace: bool, report: Report) -> None:
        self.settings, self.replace, self.report = settings, replace, report
        self.segments: list[Segment] = []
        self._skipped: set[Source] = set()
        self._beaten = self._copies = 0
        self._namesakes: list[str] = []

    def new_inputs(self, inputs: Sequence[Input], head: Snapshot | None) -> list[Input]:
        known = {(source.path, source.checksum): source for source in _sources(head.segments if head else ())}
        names = Counter([found.name for found in inputs] + [path for path, _ in known])
        doubtful = [found for found in inputs if names[found.name] > 1]
        checksums = {}
        with ThreadPoolExecutor() as executor, progress_bar(len(doubtful), "comparing", " files") as bar:
            for found, checksum in zip(doubtful, executor.map(_checksum, doubtful), strict=True):
                checksums[found] = checksum
                bar.update()
        new = []
        for found in inputs:
            key = found.name, checksums.get(found, "")
            if key[1] and key in known and self._stands(known[key]):
                self._skipped.add(known[key])
                self.report.skipped += 1
            else:
                known[key] = Source(*key, self.settings)
                new.append(found)
        if stale := [source for source in self._skipped if source.settings != self.settings]:
            self.report.warnings.append(
                f"{len(stale)} skipped files were converted with other options ({stale[0].settings}). "
                "Pass --replace to convert them again."
            )
        return new

    def draft(
        self,
        transaction: Transaction,
        head: Snapshot | None,
        schema: Schema,
        ours: Sequence[Segment],
        message: str,
    ) -> Draft | None:
        """Called again if another writer commits first, who may have added the same files."""
        old = head.segments if head else []
        theirs, added = _sources(old), _sources(ours)
        landed = {(source.path, source.checksum): source for source in theirs if self._stands(source)}
        beaten = {source for source in added if (source.path, source.checksum) in landed}
        wanted = self._skipped | (added - beaten) | {landed[s.path, s.checksum] for s in beaten}
        paths = {source.path for source in wanted}
        namesakes = {source for source in theirs - wanted if source.path in paths}
        kept = _without(transaction, old, namesakes if self.replace else ())
        new = _without(transaction, ours, beaten)
        self.segments = list(map(transaction.open, new))
        ids = {identifier for segment in self.segments for identifier in segment.table["id"]}
        self._copies = sum(len(ids.intersection(segment.table["id"])) for segment in old)
        self._beaten, report = len(beaten), self.report
        self._namesakes = sorted({s.path for s in namesakes} & {s.path for s in added - beaten})
        report.files, report.episodes = len(added - beaten), sum(line.episodes for line in new)
        report.steps = sum(line.steps for line in new)
        report.removed = sum(s.line.episodes for s in old) - sum(line.episodes for line in kept)
        if not (report.episodes or report.removed):
            return None
        rejected = report.rejected[:_MOST_REJECTED_IN_MANIFEST]
        commit = Commit("convert", message, report.episodes, report.removed, rejected)
        return transaction.append(head, schema, [*kept, *new], commit)

    def conclude(self) -> None:
        self.report.skipped += self._beaten
        if self._copies and not self.report.removed:
            self.report.warnings.append(
                f"{self._copies} of the new episodes were in the dataset already, and now are twice."
            )
        if self._namesakes and not self.replace:
            self.report.warnings.append(
                f"{len(self._namesakes)} files have the same name as earlier ones but other content, such as "
                f"{self._namesakes[0]}. They were added and replace nothing; "
                "--replace drops the earlier ones."
            )

    def _stands(self, source: Source) -> bool:
        return not self.replace or source.settings == self.settings


def _sources(segments: Sequence[Segment]) -> set[Source]:
    return {source for segment in segments for source in segment.sources if source is not None}


def _without(
    transaction: Transaction, segments: Sequence[Segment], gone: Collection[Source]
) -> list[SegmentLine]:
    lines = []
    for segment in segments:
        affected = gone and any(source in gone for source in segment.sources)
        lines += transaction.rewrite([segment.line], lambda s: s not in gone) if affected else [segment.line]
    return lines


def _checksum(found: Input) -> str:
    try:
        return found.checksum()
    except OSError:
        return ""  # Its task meets the same error, and reports it.
