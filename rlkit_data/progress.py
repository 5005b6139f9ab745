"""Progress bars on standard error."""

import sys

from tqdm import tqdm


def progress_bar(total: float | None, description: str, unit: str) -> tqdm:
    """A bar that appears once the work has taken a second, and updates seldom when written to a log."""
    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        unit_scale=unit == "B",
        delay=1,
        mininterval=0.1 if sys.stderr.isatty() else 5,
        dynamic_ncols=True,
    )
