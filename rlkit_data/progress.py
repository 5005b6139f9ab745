"""Progress on standard error: a bar on a terminal, and a plain line now and then anywhere else."""

import sys
from typing import Any

from tqdm import tqdm

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 60  # Seconds between lines. They double, so that a long log stays short.


def progress_bar(total: float | None, description: str, unit: str) -> tqdm:
    """A `tqdm` that stays silent about short work, and never redraws into a pipe or a log file."""
    options: dict[str, Any] = {"total": total, "desc": description, "unit": unit, "unit_scale": unit == "B"}
    if sys.stderr.isatty():
        return tqdm(**options, delay=1, dynamic_ncols=True)
    return _Lines(**options, delay=_FIRST_PAUSE, mininterval=_FIRST_PAUSE, miniters=1, ncols=0, leave=False)


class _Lines(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """tqdm also calls this to erase a bar that it has shown, which gives the closing line."""
        print(self, file=self.fp, flush=True)
        self.mininterval = min(2 * self.mininterval, _LONGEST_PAUSE)
