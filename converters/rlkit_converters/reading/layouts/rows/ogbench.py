"""OGBench: `terminals` marks the row of the final state, whose action has no outcome. Nothing terminated."""

from dataclasses import replace

import numpy as np

from rlkit_converters.reading.cutting.ends import edges, marks_of
from rlkit_converters.reading.layouts.rows.alignment import has_spare_rows, without_last
from rlkit_converters.reading.log import Log

NAME, QUESTION = "ogbench", "rows"


def read(log: Log) -> list[Log] | None:
    if NAME not in log.choices and not _has_sign(log):
        return None
    flags = (log.keys[name] for name in log.flags)
    marks, log = marks_of(log), log.without(*flags).assigned(truncations=np.zeros(log.length, bool))
    return [replace(log, marks=marks, align=without_last, is_episode=False)]


def _has_sign(log: Log) -> bool:
    """Any other log without rewards looks alike, so only its further keys and even lengths can tip it."""
    if "rewards" in log.keys or "episode" in log.keys or not has_spare_rows(log) or log.marks is not None:
        return False
    if (
        len(log.flags) != 1
        or not (ends := log.flags.get("terminations", log.flags.get("dones", np.zeros(1))))[-1]
    ):
        return False
    firsts, lasts = edges(log)
    is_even = len(lasts) > 1 and len(set((lasts - firsts).tolist())) == 1 and not ends[0]
    is_likely = is_even and {"qpos", "qvel"} <= log.values.keys()
    if is_likely:
        log.doubt(
            "it looks like an OGBench file, so each flagged row was taken for a final state, and no "
            f"episode as terminated. Pass --layout {NAME} to confirm it, or --layout steps if they are steps."
        )
    elif is_even or (len(lasts) > 1 and log.source("terminations").lower() == "terminals"):
        log.doubt(
            "it has no rewards, and each flagged row was taken for a last step that terminates. Pass "
            f"--layout steps to confirm it, or --layout {NAME} if that row is a cut-off walk's final state."
        )
    return is_likely
