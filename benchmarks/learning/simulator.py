"""Steps a second of the Bomberman environment on one core, counting only steps with all four agents alive.

python benchmarks/learning/simulator.py
"""

import time

from rlkit_trainers.envs.bomberman import OPPONENTS, BombermanEnv

STEPS = 10_000

print("| opponents | steps a second (target: 5,000) |\n|---|---|")
for opponents in OPPONENTS:
    env = BombermanEnv(opponents)
    env.reset(seed=0)
    env.step(env.teacher_action())  # Compiles.
    start = time.perf_counter()
    for _ in range(STEPS):
        _, _, terminated, truncated, _ = env.step(env.teacher_action())
        if terminated or truncated or not env.game.alive.all():
            env.reset()
    print(f"| {opponents} | {STEPS / (time.perf_counter() - start):,.0f} |")
