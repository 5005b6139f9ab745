"""Learn a chart's window policy from a log with d3rlpy itself, and score it exactly on held-out episodes.

    rlkit-data chart calibrate -o limits
    rlkit-data chart log limits -o log.rlkit
    python examples/chart_d3rlpy.py log.rlkit

`rlkit-data chart train d3rlpy:cql log.rlkit -o policy` does the same, and saves it for `chart evaluate`.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import d3rlpy
import numpy as np

from rlkit_data import Dataset, load_dataset
from rlkit_trainers import charts
from rlkit_trainers.charts.inputs import observe
from rlkit_trainers.charts.rules import Highest, Rule, Runs


@dataclass(frozen=True)
class Greedy(Rule):
    """The window with the highest Q, among those that are ready: d3rlpy knows nothing of masks."""

    choices: tuple[int, ...]
    windows: tuple[int, ...]
    algorithm: Any

    def choose(self, runs: Runs, run: np.ndarray, step: np.ndarray) -> np.ndarray:
        states = observe("summaries", runs, self.windows, run, step)  # The log's own `states`.
        q = [self.algorithm.predict_value(states, np.full(len(states), choice)) for choice in self.choices]
        return np.where(step + 1 >= np.array(self.windows)[:, None], q, -np.inf).argmax(axis=0)


def learn_and_score(dataset: Dataset, updates: int) -> None:
    train, held_out = dataset.split(0.7, 0.3, seed=0)
    d3rlpy.seed(0)
    # A choice changes nothing that follows, so there is nothing to discount.
    algorithm = d3rlpy.algos.DiscreteCQLConfig(
        gamma=0, alpha=0.05, learning_rate=1e-3, batch_size=256
    ).create()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    algorithm.fit(train.to_d3rlpy(seed=0), n_steps=updates, n_steps_per_epoch=updates, **quiet)

    log = charts.read_log(held_out)
    choices = tuple(range(len(log.design.windows)))
    rules: dict[str, Rule] = {log.design.names[choice]: Highest((choice,)) for choice in choices}
    print("rule          rows per false alarm   faults found   their mean delay")
    for name, rule in (rules | {"d3rlpy CQL": Greedy(choices, log.design.windows, algorithm)}).items():
        delays = log.run_lengths(rule) - log.leads
        calm = (log.leads + np.minimum(delays, 0)).sum() / max((delays <= 0).sum(), 1)
        true = delays[(log.faults != "none") & (delays > 0)]
        print(
            f"{name:12} {calm:21.0f} {np.isfinite(true).mean():14.0%} {true[np.isfinite(true)].mean():18.1f}"
        )
    print("These false-alarm rates differ. `rlkit-data chart evaluate` compares rules at the same one.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", nargs="?", help="a dataset that `rlkit-data chart log` wrote")
    parser.add_argument("--updates", type=int, default=2000)
    parser.add_argument(
        "--quick", action="store_true", help="train briefly; without LOG, on a small one made here"
    )
    options = parser.parse_args()
    if options.log is not None:
        learn_and_score(load_dataset(options.log), 30 if options.quick else options.updates)
    elif options.quick:
        with tempfile.TemporaryDirectory() as folder:
            limits = charts.calibrate(
                Path(folder, "limits"), arl0=50, runs=30, design=charts.Design(trees=20)
            )
            learn_and_score(charts.log(limits, Path(folder, "log.rlkit"), episodes=40), 30)
    else:
        parser.error("Give a log, or --quick.")


if __name__ == "__main__":
    main()
