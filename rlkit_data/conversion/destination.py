"""One dataset that a conversion adds to: which inputs are new to it, reading them, and its commit."""

import dataclasses
import itertools
import os
import posixpath
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rlkit_data.conversion import engines
from rlkit_data.conversion.deduplication import Deduplication
from rlkit_data.conversion.inputs import Input
from rlkit_data.conversion.reading import Settings
from rlkit_data.conversion.report import Report
from rlkit_data.conversion.schema_inference import infer_kind, infer_schema
from rlkit_data.conversion.summary import Summary
from rlkit_data.conversion.tasks import Outcome, Task, divide
from rlkit_data.progress import progress_bar
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Location, Storage
from rlkit_data.store.transaction import Transaction
from rlkit_data.system.processes import available_cores
from rlkit_schemas import Schema, SchemaConflict

_CLUSTER_WORKERS = 64  # Assumed when dividing the work, as a cluster may grow while it runs.


def beside(output: Location, kind: str) -> str:
    """Where episodes of another kind go: `battles.rlkit` has `battles-doubles.rlkit` beside it."""
    url = os.fspath(output).rstrip("/")
    stem, suffix = posixpath.splitext(str(Path(url).resolve()) if Path(url).name in ("", "..") else url)
    return f"{stem}-{kind}{suffix}"


class Destination:
    """Takes the episodes of one `kind`, or with None, of the kind that suits its schema."""

    def __init__(
        self,
        storage: Storage | None,
        found: Sequence[Input],
        settings: Settings,
        kind: str | None,
        replace: bool,
        report: Report,
    ) -> None:
        self.report, self._storage = report, storage
        self._deduplication = Deduplication(settings.fingerprint(), replace, report)
        head = Snapshot.latest(storage) if storage else None
        inputs = self._deduplication.new_inputs(found, head)
        schema = head.manifest.schema if head else infer_schema(inputs, settings.of_kind(kind))
        self.task = Task(
            inputs, settings.of_kind(kind or infer_kind(schema, inputs, settings)), schema, replace
        )
        self._transaction: Transaction | None = None
        self._outcomes: list[Outcome] = []
        self._schema = schema

    def run(self, transactions: ExitStack | None, workers: int | None, scheduler: str | None) -> None:
        """Read the inputs into segments that last as long as `transactions`. With None it is a dry run."""
        task = self.task
        if transactions is not None and self._storage is not None:
            self._transaction = transactions.enter_context(Transaction(self._storage))
            task = dataclasses.replace(task, destination=(self._storage, self._transaction.id))
        self._schema, self._outcomes = _run(task, workers, scheduler, self.report)

    @property
    def elsewhere(self) -> dict[str, list[Input]]:
        """By kind, the inputs with episodes that belong in another dataset."""
        inputs: dict[str, list[Input]] = {}
        for outcome in self._outcomes:
            for kind, found in outcome.elsewhere.items():
                inputs.setdefault(kind, []).extend(found)
        return inputs

    def commit(self, message: str) -> None:
        report, transaction, schema = self.report, self._transaction, self._schema
        if transaction is None:
            lengths, _ = self.ends()
            report.files, report.episodes = sum(outcome.files for outcome in self._outcomes), len(lengths)
            report.steps = int(lengths.sum())
        elif schema is not None:
            segments = [transaction.open(line) for outcome in self._outcomes for line in outcome.segments]
            manifest = transaction.commit(
                lambda head: self._deduplication.draft(transaction, head, schema, segments, message)
            )
            report.revision = manifest.revision if manifest else None
            self._deduplication.conclude()

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The length of each episode that was added, or in a dry run would be, and whether it terminated."""
        ends = [end for outcome in self._outcomes for end in outcome.ends]
        for segment in self._deduplication.segments:
            ends += zip(segment.table["length"], segment.table["terminated"], strict=True)
        lengths, terminated = np.array(ends, int).reshape(-1, 2).T
        return lengths, terminated.astype(bool)


def _run(
    whole: Task, workers: int | None, scheduler: str | None, report: Report
) -> tuple[Schema | None, list[Outcome]]:
    workers = workers or (_CLUSTER_WORKERS if scheduler else available_cores())
    runs = divide(whole.inputs, workers) if whole.inputs else []
    tasks = [dataclasses.replace(whole, inputs=run) for run in runs]
    with progress_bar(len(whole.inputs), "converting", " files") as bar:
        episodes = itertools.count(1)

        def progress(files: int) -> None:
            if not files:
                bar.set_postfix_str(f"{next(episodes):,} episodes", refresh=False)
            bar.miniters = 0  # Else it is drawn again only after whole files.
            bar.update(files)

        if scheduler:
            outcomes = engines.run_on_dask(tasks, scheduler, progress)
        else:
            outcomes = engines.run_locally(tasks, workers, progress)
    schema = whole.schema
    summaries: dict[object, Summary] = {}
    for number, (task, outcome) in enumerate(zip(tasks, outcomes, strict=True)):
        try:
            schema = schema.merged(outcome.schema) if schema and outcome.schema else schema or outcome.schema
        except SchemaConflict:
            # Two tasks each met a new field. The earlier one's stands, as in a serial run.
            outcome = outcomes[number] = dataclasses.replace(task, schema=schema).run()
            schema = outcome.schema
        report.rejected += outcome.rejected
        report.notes += outcome.notes
        for text, file in outcome.doubts:
            report.doubts.setdefault(text, []).append(file)
        for kind, summary in outcome.summaries.items():
            if summaries.setdefault(kind, summary) is not summary:
                summaries[kind].add(summary)
    report.summaries = list(summaries.values())
    return schema, outcomes
