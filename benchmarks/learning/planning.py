"""What planning does to Dyna on a Bomberman log: three seeds, with all the episodes and with a tenth.

python benchmarks/learning/planning.py teacher.rlkit
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from rlkit_data import load_dataset
from rlkit_trainers import evaluate, fit
from rlkit_trainers.play.episodes import mean_and_error

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("--epochs", type=int, default=1, help="of all the data; a tenth gets ten times as many")
parser.add_argument("--n-sup", type=int, default=1)
parser.add_argument("--games", type=int, default=100)
arguments = parser.parse_args()

dataset = load_dataset(arguments.dataset)
print("| data | planning steps | real updates | accuracy, % | return | score |\n|---|---|---|---|---|---|")
with tempfile.TemporaryDirectory() as scratch:
    for label, every in {"all": 1, "a tenth": 10}.items():
        for steps in (0, 100):
            results = []
            for seed in range(3):
                seen, held_out = dataset.split(0.9, 0.1, seed=seed)
                settings = {
                    "epochs": arguments.epochs * every,
                    "n_sup": arguments.n_sup,
                    "planning_steps": steps,
                }
                run = fit(
                    "dyna", seen[::every], Path(scratch, f"{every}-{steps}-{seed}"), seed=seed, **settings
                )
                played = evaluate(run, env="bomberman", episodes=arguments.games)
                accuracy = 100 * evaluate(run, dataset=held_out)["accuracy"]
                results.append(
                    (run.metrics[-1]["updates"], accuracy, played["mean_return"], played["mean_score"])
                )
            updates, *columns = np.array(results).T
            cells = " | ".join("{:.2f} ± {:.2f}".format(*mean_and_error(column)) for column in columns)
            print(f"| {label} | {steps} | {updates.mean():.0f} | {cells} |", flush=True)
