"""Warnings that only the whole of a conversion shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from rlkit_data.checks.time_limit import unmarked_time_limit
from rlkit_data.conversion import action_spaces
from rlkit_data.conversion.inputs import Input
from rlkit_data.conversion.report import Report
from rlkit_data.converter import ReadOptions, installed_converters


def about_lengths(lengths: np.ndarray, terminated: np.ndarray, limit: int | None) -> Iterator[str]:
    if limit is not None and (longer := np.count_nonzero(lengths > limit)):
        yield (
            f"{longer} episodes are longer than --time-limit {limit}, up to {lengths.max()} steps, and keep "
            "their flags. If the limit is wrong, run again with the right one and --replace."
        )
    elif len(suspects := unmarked_time_limit(lengths, terminated)) and lengths.max() > 1:
        yield (
            f"{len(suspects)} of {len(lengths)} episodes share the longest length, {lengths.max()} steps, "
            "and count as terminated. If that is a time limit, run again with "
            f"--time-limit {lengths.max()} --replace."
        )


def about_options(options: ReadOptions, inputs: Sequence[Input], report: Report) -> Iterator[str]:
    """Those that had no effect."""
    for key in options.renames:
        if not any(f"'{key}'" in note for note in report.notes):
            yield f"--map {key}= changed nothing: no converted file has that key."
    used = [installed_converters()[name] for name in {found.converter for found in inputs}]
    layouts = {name for converter in used for name in getattr(converter, "LAYOUTS", ())}
    if options.layout and not layouts.issuperset(options.layout.split(",")):
        yield f"--layout {options.layout} changed nothing: these formats define their own episodes."
    flags = {flag.name for converter in used for flag in getattr(converter, "FLAGS", ())}
    space = options.flags.get(action_spaces.FLAG)
    if (
        space not in (None, action_spaces.CONTINUOUS, action_spaces.DISCRETE)
        and action_spaces.FLAG not in flags
    ):
        yield f"--action-space {space} changed nothing: for these formats it is continuous or discrete."
