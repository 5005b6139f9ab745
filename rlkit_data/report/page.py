"""Putting the page together."""

import base64
import hashlib
import html
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from rlkit_data.checks import check
from rlkit_data.dataset import Dataset, load_dataset
from rlkit_data.errors import RlkitError
from rlkit_data.report import histograms, overview, samples
from rlkit_data.report.bounds import clipped, encoded
from rlkit_data.store.storage import Location
from rlkit_data.system.atomic import atomic_output

_SCRIPTS = ("dom.js", "charts.js", "panels.js", "player.js", "table.js", "page.js")
_MARK = b'<meta name="generator" content="rlkit-data report">'


def write_report(
    dataset: Dataset | Location,
    output: str | os.PathLike[str],
    *,
    play: Sequence[int] = (),
    overwrite: bool = False,
) -> Path:
    """Write the report of a dataset or a view, and return its path.

    Args:
        play: episodes that the player must have, beside those that it chooses.
        overwrite: replace `output` even if it is not an earlier report.
    """
    opened = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
    if len(opened) == 0:
        raise RlkitError(f"{opened.url}: this view has no episodes to report on. Widen its filter.")
    if len(play) > samples.MOST or not all(0 <= index < len(opened) for index in play):
        raise RlkitError(f"{opened.url}: play up to {samples.MOST} episodes, from 0 to {len(opened) - 1}.")
    path = Path(output).expanduser()
    with atomic_output(output, overwrite=overwrite or _is_report(path)) as draft:
        draft.write_bytes(_page(_content(opened, play)).encode())
    return path


def _content(dataset: Dataset, play: Sequence[int]) -> dict[str, Any]:
    findings = check(dataset)
    chosen = samples.choose(dataset, findings, play)
    return {
        "name": clipped(dataset.url.rstrip("/").rpartition("/")[2]),  # Reports are shared, so not the path.
        **overview.summary(dataset),
        "findings": overview.findings(findings, len(dataset)),
        "histograms": histograms.of(dataset),
        "table": overview.table(dataset, list(chosen), findings),
        "samples": [samples.sample(dataset, index, why) for index, why in chosen.items()],
    }


def _page(content: dict[str, Any]) -> str:
    style, script = _asset("page.css"), "".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        title=html.escape(content["name"]),
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
        style=style,
        script=script,
        content=encoded(content),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _hash(text: str) -> str:
    """Lets the browser run this text and nothing else, whatever the data holds."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _is_report(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _MARK in file.read(512)
    except OSError:
        return False
