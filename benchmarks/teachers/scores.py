"""Every teacher with its default settings, judged on 100 episodes that its training never saw.

python -m benchmarks.teachers.scores [sac:Pendulum-v1 ...] [--seeds 0 1 2] [--keep FOLDER]
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.reporting import row, table
from rlkit_trainers import evaluate, teach

TASKS = [
    *(f"{name}:CartPole-v1" for name in ("dqn", "reinforce", "a2c", "ppo", "discrete-sac")),
    *("sac:Pendulum-v1", "sac:arm", "skills:arm"),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="*", default=TASKS, metavar="ALGORITHM:ENV")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--keep", type=Path, help="a folder for the runs and their replay datasets")
arguments = parser.parse_args()


def verdict(result):
    text = f"{result['mean_return']:.1f} ± {result['standard_error']:.1f}"
    if "success_rate" not in result:
        return text
    return f"{text}, {result['success_rate']:.0%} success, {result['violations']} violations"


table("algorithm", "environment", "seed", "best", "medium", "random", "steps", "CPU s", "wall s")
with tempfile.TemporaryDirectory() as scratch:
    for name, env in (task.split(":", 1) for task in arguments.tasks):
        random = evaluate("random", env=env)
        for seed in arguments.seeds:
            path = Path(arguments.keep or scratch, f"{name}-{env}-{seed}")
            cpu, wall = time.process_time(), time.monotonic()
            run = teach(name, env, path, seed=seed, replay=f"{path}-replay" if arguments.keep else None)
            times = f"{time.process_time() - cpu:.0f}", f"{time.monotonic() - wall:.0f}"
            results = evaluate(run, env=env), evaluate(run.medium, env=env), random
            row(name, env, seed, *map(verdict, results), f"{run.metrics[-1]['steps']:,}", *times)
