"""From nothing but an environment: train a teacher, log it at two levels, and clone each log.

python examples/teach_and_clone.py FOLDER [--env CartPole-v1] [--algorithm ppo] [--quick]
"""

import argparse
from pathlib import Path

from rlkit_trainers import collect, evaluate, fit, teach

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the datasets and the runs")
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--algorithm", default="ppo")
parser.add_argument("--quick", action="store_true", help="play and train very briefly")
arguments = parser.parse_args()
folder, env = arguments.folder, arguments.env
episodes, epochs, settings = (3, 1, {"steps": 500}) if arguments.quick else (50, None, {})

teacher = teach(arguments.algorithm, env, folder / "teacher", seed=0, **settings)
for level, policy in {"medium": teacher.medium, "expert": teacher}.items():
    logged = collect(folder / f"{level}.rlkit", env=env, policy=policy, episodes=episodes)
    student = fit("bc", folder / f"{level}.rlkit", folder / f"{level}-student", epochs=epochs)
    played = evaluate(student, env=env, episodes=episodes)
    print(f"{level}: the log returns {logged['mean_return']:.1f}, and its clone {played['mean_return']:.1f}")
