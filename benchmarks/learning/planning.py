"""What planning adds to Dyna at an equal number of gradient steps of Q, from small logs of random play.

python -m benchmarks.learning.planning
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.reporting import row, table
from rlkit_trainers import collect, evaluate, fit

GAMES = 100
TASKS = {"maze": (100, 2400), "CartPole-v1": (10, 600)}  # The logged episodes, and the gradient steps.
PLANNING_STEPS, STEPS_A_ROUND = 600, 6  # In batches of 100, of which the first shares the real one's step.
SHALLOW = {"n_sup": 1, "n_latent": 1}  # Random play leaves nothing to imitate.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="*", default=list(TASKS))
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
arguments = parser.parse_args()

table("task", "planning steps", "real batches", "gradient steps", "return, by seed", "steps, by seed")
with tempfile.TemporaryDirectory() as scratch:
    for env in arguments.tasks:
        episodes, gradient_steps = TASKS[env]
        logs = {seed: Path(scratch, f"{env}-{seed}") for seed in arguments.seeds}
        for seed, log in logs.items():
            collect(log, env=env, policy="random", labels=False, episodes=episodes, seed=seed, workers=1)
        for planning, updates in {PLANNING_STEPS: gradient_steps // STEPS_A_ROUND, 0: gradient_steps}.items():
            settings = SHALLOW | {"planning_steps": planning, "updates": updates}
            runs = [
                fit("dyna", log, f"{log}-{planning}", seed=seed, **settings) for seed, log in logs.items()
            ]
            results = [evaluate(run, env=env, episodes=GAMES) for run in runs]
            cells = (", ".join(f"{r[key]:.4g}" for r in results) for key in ("mean_return", "mean_length"))
            row(env, planning, updates, gradient_steps, *cells)
