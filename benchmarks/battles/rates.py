"""The command line of a benchmark that counts things in folders of logs."""

import argparse
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path


def print_rates(
    description: str | None, count: Callable[[Path], Counter[str]], rates: Mapping[str, tuple[str, str]]
) -> None:
    """`rates` has, for each label, the names of its two counts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folders", nargs="+", type=Path)
    for folder in parser.parse_args().folders:
        counts = count(folder)
        print(folder)
        for label, (hits, total) in rates.items():
            rate = counts[hits] / max(counts[total], 1)
            print(f"  {label:<52}{rate:8.2%}  ({counts[hits]:,} of {counts[total]:,})")
