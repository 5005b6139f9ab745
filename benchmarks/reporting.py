"""What the data benchmarks share: their arguments, and Markdown tables."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--teacher", type=Path, help="Bomberman pickles; by default made by our simulator")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="for data, kept between runs")
    return parser


def kept(name: Path, measure: Callable[[], Any]) -> Any:
    """What `measure` gives, which is stored as JSON beside `name` and never measured twice."""
    file = name.with_name(f"{name.name}.json")
    if not file.exists():
        file.write_text(json.dumps(measure()))
    return json.loads(file.read_text())


def table(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
