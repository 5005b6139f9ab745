"""The driver of a conversion: it finds the inputs, hands them to workers, and commits once."""

import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.checks.time_limit import unmarked_time_limit
from rlkit_data.conversion import engines
from rlkit_data.conversion.deduplication import Deduplication
from rlkit_data.conversion.inputs import find_inputs
from rlkit_data.conversion.reading import Settings
from rlkit_data.conversion.report import ConversionError, Report
from rlkit_data.conversion.schema_inference import infer_schema
from rlkit_data.conversion.tasks import Task, divide
from rlkit_data.converter import ReadOptions, installed_converters
from rlkit_data.errors import RlkitError
from rlkit_data.progress import progress_bar
from rlkit_data.store.segment import Segment
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Location, open_storage
from rlkit_data.store.transaction import Transaction
from rlkit_data.system.processes import available_cores
from rlkit_schemas import Schema, SchemaConflict
from rlkit_schemas.named import NAMED_SCHEMAS

_CLUSTER_WORKERS = 64  # Assumed when dividing the work, as a cluster may grow while it runs.


def convert(
    sources: Location | Sequence[Location],
    output: Location,
    *,
    converter: str | None = None,
    schema: str | None = None,
    time_limit: int | None = None,
    renames: Mapping[str, str] | None = None,
    trust_pickle: bool = False,
    flags: Mapping[str, Any] | None = None,
    strict: bool = False,
    replace: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Report:
    """Add the episodes in files and folders to a dataset, as one revision.

    The arguments are the flags of `rlkit-data convert`; `converter` is `--from`, `renames` is `--map`, and
    `flags` holds the converters' own.

    Raises:
        ConversionError: if no input can be read, or with `strict` if any cannot.
    """
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    converters = installed_converters()
    for kind, name, known in (("format", converter, converters), ("schema", schema, NAMED_SCHEMAS)):
        if name is not None and name not in known:
            raise RlkitError(f"There is no {kind} '{name}'. Choose from: {', '.join(known)}.")
    settings = Settings(ReadOptions(renames or {}, trust_pickle, flags or {}, time_limit), schema)
    storage, report = open_storage(output, storage_options), Report()
    deduplication = Deduplication(settings.fingerprint(), replace, report)
    head, transaction = Snapshot.latest(storage), Transaction(storage)
    chosen = {converter: converters[converter]} if converter else converters
    found = find_inputs(paths, chosen, Path(output), report)
    inputs = deduplication.new_inputs(found, head)
    with transaction:
        task = Task(
            inputs,
            settings,
            head.manifest.schema if head else infer_schema(inputs, settings),
            storage,
            transaction.id,
            replace,
        )
        grown, segments = _run(task, transaction, workers, scheduler, report)
        where = ", ".join(map(str, paths))
        if strict and report.rejected:
            raise ConversionError(
                f"Some inputs in {where} were rejected, so --strict committed nothing.", report
            )
        if grown is None or not (segments or report.skipped):
            raise ConversionError(
                f"Found no episode in {where} that can be added, so nothing changed.", report
            )
        message = ", ".join(path.absolute().name for path in paths[:5]) + (", ..." if paths[5:] else "")
        manifest = transaction.commit(
            lambda head: deduplication.draft(transaction, head, grown, segments, message)
        )
        report.revision = manifest.revision if manifest else None
        deduplication.conclude()
        _advise(report, deduplication.segments, settings)
    return report


def _run(
    whole: Task, transaction: Transaction, workers: int | None, scheduler: str | None, report: Report
) -> tuple[Schema | None, list[Segment]]:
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
    segments: list[Segment] = []
    for task, outcome in zip(tasks, outcomes, strict=True):
        try:
            schema = schema.merged(outcome.schema) if schema and outcome.schema else schema or outcome.schema
        except (
            SchemaConflict
        ):  # Two tasks each met a new field. The earlier one's stands, as in a serial run.
            outcome = dataclasses.replace(task, schema=schema).run()
            schema = outcome.schema
        segments += map(transaction.open, outcome.segments)
        report.rejected += outcome.rejected
        report.notes += outcome.notes
    return schema, segments


def _advise(report: Report, segments: Sequence[Segment], settings: Settings) -> None:
    if not segments:
        return
    lengths, terminated = (
        np.concatenate([s.table[name] for s in segments]) for name in ("length", "terminated")
    )
    limit = settings.options.time_limit
    if limit is not None and (longer := np.count_nonzero(lengths > limit)):
        report.warnings.append(
            f"{longer} episodes are longer than --time-limit {limit}, up to {lengths.max()} steps, and keep "
            "their flags. If the limit is wrong, run again with the right one and --replace."
        )
    elif len(suspects := unmarked_time_limit(lengths, terminated)):
        report.warnings.append(
            f"{len(suspects)} of {len(lengths)} episodes share the longest length, {lengths.max()} steps, "
            "and count as terminated. If that is a time limit, run again with "
            f"--time-limit {lengths.max()} --replace."
        )
    for key in settings.options.renames:
        if not any(f"'{key}'" in note for note in report.notes):
            report.warnings.append(f"--map {key}= changed nothing: no converted file has that key.")
