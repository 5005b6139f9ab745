"""The driver of a conversion: it finds the inputs, hands them to workers, and commits once."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rlkit_data.conversion import action_spaces, advice
from rlkit_data.conversion.destination import Destination, beside
from rlkit_data.conversion.inputs import Input, find_inputs
from rlkit_data.conversion.reading import Settings
from rlkit_data.conversion.report import ConversionError, Report
from rlkit_data.converter import ReadOptions, Rejected, installed_converters, known_layouts
from rlkit_data.errors import RlkitError
from rlkit_data.frames import Video
from rlkit_data.store.storage import Location, open_storage
from rlkit_data.system.wording import some
from rlkit_schemas.named import NAMED_SCHEMAS


def convert(
    sources: Location | Sequence[Location],
    output: Location | None,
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
    layout: str | None = None,
    action_space: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dry_run: bool = False,
    video: Video | str | None = None,
) -> Report:
    """Add the episodes in files and folders to a dataset, as one revision.

    The arguments are the flags of `rlkit-data convert`; `converter` is `--from`, `renames` is `--map`, and
    `flags` holds the converters' own. A `Video` holds `--video`, `--quality` and `--lossless`. A dry run
    needs no `output`. Episodes of a kind that it cannot hold, such as doubles among singles, go into a
    dataset beside it; see `Report.others`.

    Raises:
        ConversionError: if no input can be read, or with `strict` if any cannot, or only with a doubt.
    """
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    converters = installed_converters()
    asked: list[tuple[str, str | None, Collection[str]]]
    asked = [
        ("decimal mark", decimal, ("point", "comma")),
        ("format", converter, converters),
        ("schema", schema, NAMED_SCHEMAS),
    ]
    asked += [("layout", name, known_layouts()) for name in (layout.split(",") if layout else ())]
    for kind, name, known in asked:
        if name is not None and name not in known:
            raise RlkitError(f"There is no {kind} '{name}'. Choose from: {', '.join(known)}.")
    if output is None and not dry_run:
        raise RlkitError("There is no dataset to write to. Name one with -o, or pass --dry-run.")
    flags = {**(flags or {}), **({action_spaces.FLAG: action_space} if action_space else {})}
    options = ReadOptions(renames or {}, trust_pickle, flags, time_limit, layout, encoding, decimal)
    settings, report = Settings(options, schema, Video.of(video)), Report()
    chosen = {converter: converters[converter]} if converter else converters
    found = find_inputs(paths, chosen, None if output is None else Path(output), report)
    message = ", ".join(path.absolute().name for path in paths[:5]) + (", ..." if paths[5:] else "")
    with ExitStack() as transactions:

        def fill(
            url: Location | None, inputs: Sequence[Input], kind: str | None, report: Report
        ) -> Destination:
            storage = None if url is None else open_storage(url, storage_options)
            destination = Destination(storage, inputs, settings, kind, replace, report)
            destination.run(None if dry_run else transactions, workers, scheduler)
            return destination

        first, others = fill(output, found, None, report), []
        for kind, inputs in first.elsewhere.items():
            url = None if output is None else beside(output, kind)
            others.append(fill(url, inputs, kind, report.others.setdefault(url or kind, Report())))
            _take_remarks(report, others[-1].report)
        _check(report, paths, strict)
        for destination in (*others, first):  # Once the first has a file, a second run passes it over.
            destination.commit(message)
    report.warnings += [f"{url}: {text}" for url, other in report.others.items() for text in other.warnings]
    lengths, terminated = first.ends()
    if len(lengths):
        report.warnings += advice.about_lengths(lengths, terminated, time_limit)
        report.warnings += advice.about_options(options, first.task.inputs, report)
    return report


def _take_remarks(report: Report, other: Report) -> None:
    """A rejection or a doubt that both have met stands once."""
    known = set(report.rejected)
    report.rejected += [rejected for rejected in other.rejected if rejected not in known]
    report.notes += other.notes
    for text, files in other.doubts.items():
        report.doubts[text] = list(dict.fromkeys([*report.doubts.get(text, ()), *files]))


def _check(report: Report, paths: Sequence[Path], strict: bool) -> None:
    where = ", ".join(map(str, paths))
    if strict:
        report.rejected += [Rejected(file, text) for text, files in report.doubts.items() for file in files]
    else:
        report.warnings += [f"{some(files, 3)}: {text}" for text, files in report.doubts.items()]
    if strict and report.rejected:
        raise ConversionError(f"Some inputs in {where} were rejected, so --strict committed nothing.", report)
    if not any(part.summaries or part.skipped for part in (report, *report.others.values())):
        raise ConversionError(f"Found no episode in {where} that can be added, so nothing changed.", report)
