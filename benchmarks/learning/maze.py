"""Dyna with and without planning, at equal real updates, from random walks in a maze.

python benchmarks/learning/maze.py
"""

import argparse
import tempfile
from pathlib import Path

from rlkit_trainers import collect, evaluate, fit

GAMES = 300  # Enough to start from every cell.
SHALLOW = {"n_sup": 1, "n_latent": 1}  # A random walk leaves nothing to imitate.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--walks", type=int, default=100, help="episodes in the log")
parser.add_argument("--updates", type=int, default=400)
parser.add_argument("--planning-steps", type=int, nargs="+", default=[600, 0])
arguments = parser.parse_args()

print(f"The optimum is {evaluate('teacher', env='maze', episodes=GAMES)['mean_length']:.2f} steps.\n")
print("| seed | planning steps | real updates | reaches the goal | mean steps |\n|---|---|---|---|---|")
with tempfile.TemporaryDirectory() as scratch:
    for seed in arguments.seeds:
        log = Path(scratch, f"log-{seed}")
        collect(
            log, env="maze", policy="random", labels=False, episodes=arguments.walks, seed=seed, workers=1
        )
        for steps in arguments.planning_steps:
            run = fit(
                "dyna",
                log,
                f"{log}-{steps}",
                seed=seed,
                updates=arguments.updates,
                planning_steps=steps,
                **SHALLOW,
            )
            result, updates = evaluate(run, env="maze", episodes=GAMES), run.metrics[-1]["updates"]
            arrived, length = result["mean_return"], result["mean_length"]
            print(
                f"| {seed} | {steps} | {updates} | {arrived:.0%} | {length:.2f} |",
                flush=True,
            )
