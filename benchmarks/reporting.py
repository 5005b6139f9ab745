"""What the data benchmarks share: their arguments, and Markdown tables."""

import argparse
from pathlib import Path


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--teacher", type=Path, help="Bomberman pickles; by default made by our simulator")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="for data, kept between runs")
    return parser


def table(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
