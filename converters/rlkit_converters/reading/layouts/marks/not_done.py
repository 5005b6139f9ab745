"""Flags that are true while the episode goes on: `not_done`, or such a mask in the place of `done`."""

from dataclasses import replace

from rlkit_converters.reading.evidence import log_breaks
from rlkit_converters.reading.log import Log
from rlkit_data.episode.arrays import as_flags

NAME, QUESTION = "not-done", None


def read(log: Log) -> list[Log] | None:
    name: str = next((name for name in ("terminations", "dones") if name in log.flags), "not_dones")
    if name == "not_dones":
        if (values := log.scalars(name)) is None:
            return None
        goes_on = as_flags(log.source(name), values)
    else:
        goes_on = log.flags[name]
        if goes_on[:-1].sum() < 3 or (unequal := log_breaks(log)) is None:
            return None
        at_ones, at_zeros = unequal[:-1][goes_on[:-1]], unequal[:-1][~goes_on[:-1]]
        if at_ones.mean() > 0.5 or at_zeros.sum() < 0.9 * len(at_zeros):
            return None
    source = log.source(name)
    log.note(f"read '{source}' as true while the episode goes on, and false where it terminates")
    log = log.without(log.keys[name]).assigned(terminations=~goes_on)
    return [replace(log, sources={**log.sources, "terminations": f"not {source}"})]
