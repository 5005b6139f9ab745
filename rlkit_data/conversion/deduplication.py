"""Deciding, against the latest revision, which inputs are new and which episodes they replace."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from rlkit_data.conversion.inputs import Input
from rlkit_data.conversion.replacing import namesakes, replaced
from rlkit_data.conversion.report import Report
from rlkit_data.progress import progress_bar
from rlkit_data.store.appending import UniqueIds, append, rewrite
from rlkit_data.store.lookup import Lookup
from rlkit_data.store.manifest import Commit, SegmentLine, despite_expiry
from rlkit_data.store.segment import Segment, Source
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Storage
from rlkit_data.store.transaction import Draft, Transaction
from rlkit_data.system.wording import counted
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
        self._skipped: set[Source] = set()  # As this run would record them.
        self._beaten = 0
        self._warnings: list[str] = []
        self._lookup = Lookup()
        self._opened: dict[SegmentLine, Segment] = {}
        self._rewritten: dict[tuple[SegmentLine, frozenset[Source]], list[SegmentLine]] = {}

    def new_inputs(self, inputs: Sequence[Input], head: Snapshot | None) -> list[Input]:
        stored = self._stored_now(head.storage, inputs) if head else set()
        known = {source.file: source for source in stored}
        names = Counter([found.name for found in inputs] + [path for path, _ in known])
        doubtful = [found for found in inputs if names[found.name] > 1]
        sources: dict[Input, Source] = {}
        with ThreadPoolExecutor() as executor, progress_bar(len(doubtful), "comparing", " files") as bar:
            for found, checksum in zip(doubtful, executor.map(_checksum, doubtful), strict=True):
                if checksum:
                    sources[found] = found.source(checksum, self.settings, self.replace)
                bar.update()
        new: list[Input] = []
        stale: list[str] = []
        for found in inputs:
            source = sources.get(found)
            if source and source.file in known and self._stands(known[source.file]):
                self._skipped.add(source)
                self.report.skipped += 1
                stale += {known[source.file].settings} - {self.settings}
                continue
            if source:
                known[source.file] = source
            new.append(found)
        if self.replace and head:  # If it is to be refused, then before the work.
            replaced(stored, set(sources.values()), head.storage.url)
        if stale:
            self.report.warnings.append(
                f"{len(stale)} skipped files were converted with other options ({stale[0]}). "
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
        old, converted = self._known(head.segments if head else ()), _sources(self._known(ours))
        related = self._related(old, converted | self._skipped)
        stored = _sources(related)
        standing = {source.file for source in stored if self._stands(source)}
        beaten = {source for source in converted if source.file in standing}
        run = converted | {source for source in self._skipped if source.file in standing}
        gone = replaced(stored, run, transaction.storage.url) if self.replace else set()
        kept = self._without(transaction, old, related, gone)
        unique_ids = UniqueIds(transaction, self._lookup)
        new = unique_ids.apply(kept, self._without(transaction, ours, ours, beaten))
        self.segments = self._known(map(transaction.open, new))
        for segment in self.segments:  # Now, as `gc` may take them once they are committed.
            segment.load_index()
        self._beaten, report = len(beaten), self.report
        self._warnings = self._advice(namesakes(stored, run), run, converted - beaten, gone)
        if unique_ids.copies:
            self._warnings.append(
                f"{unique_ids.copies} of the new episodes were in the dataset already. They are there twice "
                "now, the second time under a new id."
            )
        report.files, report.episodes = len(converted - beaten), sum(line.episodes for line in new)
        report.steps = sum(line.steps for line in new)
        report.removed = sum(s.line.episodes for s in old) - sum(s.line.episodes for s in kept)
        if not (report.episodes or report.removed):
            return None
        rejected = report.rejected[:_MOST_REJECTED_IN_MANIFEST]
        commit = Commit("convert", message, report.episodes, report.removed, rejected)
        return append(transaction, head, schema, [segment.line for segment in kept], new, commit)

    def conclude(self) -> None:
        self.report.skipped += self._beaten
        self.report.warnings += self._warnings

    def _advice(
        self, others: set[Source], run: set[Source], added: set[Source], gone: set[Source]
    ) -> list[str]:
        """What to say of `others`, the stored files with a name of this run's and other content."""
        if not self.replace:
            names = {source.path for source in others} & {source.path for source in added}
            text = "with the name of an earlier one but other content, such as {}. Nothing was replaced; "
            return _about(names, "Added {} " + text + "--replace drops the earlier ones.")
        folders = {"", *(source.folder for source in run)}
        dropped = {source.path for source in others & gone if source.folder not in folders}
        spared = {source.path for source in others - gone}
        return [
            *_about(dropped, "Replaced {} from another folder, such as {}. The previous revision has them."),
            *_about(spared, "Kept {} of the same name that may be another folder's, such as {}."),
        ]

    def _stands(self, source: Source) -> bool:
        return not self.replace or source.settings == self.settings

    def _stored_now(self, storage: Storage, inputs: Sequence[Input]) -> set[Source]:
        """Among the sources of the latest revision, all that bear on these inputs."""

        def read(_: object) -> set[Source]:
            head = Snapshot.latest(storage)
            return _sources(self._related(self._known(head.segments if head else ()), named))

        named = [
            found.source("", "", False) if self.replace else Source(found.name, "", "") for found in inputs
        ]
        return despite_expiry(storage, read)

    def _related(self, segments: Sequence[Segment], run: Collection[Source]) -> list[Segment]:
        """Those with a file of one of these names or, for `replace`, from one of these folders."""
        folders = {source.folder for source in run} if self.replace else ()
        return self._lookup.holding(segments, [*(source.path for source in run), *folders])

    def _known(self, segments: Iterable[Segment]) -> list[Segment]:
        """The same segments, so that each index is read once in a run."""
        return [self._opened.setdefault(segment.line, segment) for segment in segments]

    def _without(
        self,
        transaction: Transaction,
        segments: Sequence[Segment],
        related: Sequence[Segment],
        gone: set[Source],
    ) -> list[Segment]:
        """`segments` less the episodes from the files `gone`, which only those in `related` can have."""
        changed = {}
        for segment in related if gone else ():
            if dropped := frozenset(gone.intersection(segment.sources)):
                key = segment.line, dropped
                if key not in self._rewritten:
                    self._rewritten[key] = rewrite(
                        transaction, [segment.line], lambda record: None if record.source in gone else record
                    )
                changed[segment.line] = [transaction.open(line) for line in self._rewritten[key]]
        return self._known(kept for segment in segments for kept in changed.get(segment.line, [segment]))


def _about(names: set[str], text: str) -> list[str]:
    return [text.format(counted(len(names), "file"), min(names))] if names else []


def _sources(segments: Sequence[Segment]) -> set[Source]:
    return {source for segment in segments for source in segment.sources if source is not None}


def _checksum(found: Input) -> str:
    try:
        return found.checksum()
    except OSError:
        return ""  # Its task meets the same error, and reports it.
