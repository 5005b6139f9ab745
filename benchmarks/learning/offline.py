"""Offline RL on Pendulum logs of four qualities, and d3rlpy on our buffer beside d3rlpy on its own.

python -m benchmarks.learning.offline [--teacher RUN --replay DATASET]

Whatever is finished under --work is kept, so a run that was cut short goes on.
"""

import argparse
import statistics
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import d3rlpy
import numpy as np
import torch

from benchmarks.bridge import own_buffer
from benchmarks.reporting import kept, row, table
from rlkit_data import load_dataset
from rlkit_trainers import Run, collect, evaluate, fit, teach
from rlkit_trainers.play.episodes import play_episodes

ENV, LOGGED, GAMES = "Pendulum-v1", 100, 100
FIRST_GAME = 10_000  # Settings were chosen on earlier games, with another teacher's logs.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--teacher", type=Path, help="a run of `teach`; by default a new one of sac")
parser.add_argument("--replay", type=Path, help="what that run saw in training")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--updates", type=int, help="of d3rlpy's algorithms, instead of their default")
parser.add_argument("--preset", default="quick", help="of d3rlpy's algorithms")
parser.add_argument("--work", type=Path, default=Path("build/bench/offline"))
options = parser.parse_args()
if (options.teacher is None) != (options.replay is None):
    parser.error("give both --teacher and --replay, or neither")
torch.set_num_threads(1)
work = options.work


def played(policy: Run | str) -> float:
    return evaluate(policy, env=ENV, episodes=GAMES, seed=FIRST_GAME)["mean_return"]


def trained(algorithm: str, log: Path, seed: int, name: str) -> float:
    settings = {} if algorithm == "bc" else {"preset": options.preset}
    settings |= {"updates": options.updates} if settings and options.updates else {}
    return played(fit(algorithm, log, work / name, seed=seed, resume=True, **settings))


def fed(by_us: bool, log: Path, seed: int, like: Run) -> float:
    """d3rlpy's own `fit` of IQL, with the settings of one of our runs."""
    dataset, ours = load_dataset(log), like.load()
    scalers, encoder = d3rlpy.preprocessing, d3rlpy.models.VectorEncoderFactory([ours.config.hidden] * 2)
    numbers = {
        name: value for name, value in vars(ours.d3rlpy_config).items() if isinstance(value, int | float)
    }
    d3rlpy.seed(seed)
    algo = d3rlpy.algos.IQLConfig(
        **numbers,
        **{f"{network}_encoder_factory": encoder for network in ("actor", "critic", "value")},
        **dict.fromkeys(("actor_optim_factory", "critic_optim_factory"), annealed(int(ours.updates))),
        observation_scaler=scalers.StandardObservationScaler(),
        action_scaler=scalers.MinMaxActionScaler(),
        reward_scaler=scalers.MultiplyRewardScaler(1 / ours.reward_unit.item()),
    ).create()
    with redirect_stdout(sys.stderr):
        algo.fit(
            dataset.to_d3rlpy() if by_us else own_buffer(dataset),
            n_steps=int(ours.updates),
            n_steps_per_epoch=int(ours.updates),
            logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
            show_progress=False,
        )
    seeds = range(FIRST_GAME, FIRST_GAME + GAMES)
    plays = play_episodes(ENV, lambda plays: algo.predict(np.stack([play.state for play in plays])), seeds)
    return statistics.mean(play.total_reward for play in plays)


def annealed(updates: int) -> d3rlpy.optimizers.AdamFactory:
    schedule = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=updates)
    return d3rlpy.optimizers.AdamFactory(clip_grad_norm=1, lr_scheduler_factory=schedule)


work.mkdir(parents=True, exist_ok=True)
logs = {name: work / f"{name}.rlkit" for name in ("expert", "replay", "medium", "random")}
if options.teacher is None:
    teacher = teach("sac", ENV, work / "teacher", seed=0, replay=logs["replay"], resume=True)
else:
    teacher, logs["replay"] = Run(options.teacher), options.replay
for name, policy in {"random": "random", "medium": teacher.medium, "expert": teacher}.items():
    if not (logs[name] / "revisions").exists():
        collect(logs[name], env=ENV, policy=policy, episodes=LOGGED, workers=1)
floor, ceiling = (
    kept(work / "random", partial(played, "random")),
    kept(work / "teacher", partial(played, teacher)),
)


def scores(returns: list[float]) -> str:
    """0 is random play and 100 the teacher: the mean, and each seed's."""
    values = [100 * (value - floor) / (ceiling - floor) for value in returns]
    each = f" ({', '.join(f'{value:.0f}' for value in values)})" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{each}"


print(f"Random play returns {floor:.1f}, and the teacher {ceiling:.1f}.\n")
algorithms = ["bc", "d3rlpy:cql", "d3rlpy:iql"]
table("log", "steps", "the log itself", *(f"`{algorithm}`" for algorithm in algorithms))
for name, log in logs.items():
    cells = []
    for algorithm in algorithms:
        runs = {seed: f"{name}-{algorithm.removeprefix('d3rlpy:')}-{seed}" for seed in options.seeds}
        cells.append(
            scores(
                [kept(work / run, partial(trained, algorithm, log, seed, run)) for seed, run in runs.items()]
            )
        )
    dataset = load_dataset(log)
    row(name, f"{dataset.num_steps:,}", scores([dataset.episodes["return"].mean()]), *cells)

print()
table("d3rlpy's own `fit` of IQL, on the replay log", "score")
model = Run(work / f"replay-iql-{options.seeds[0]}")
for by_us, title in {False: "on its own buffer", True: "on `to_d3rlpy()`"}.items():
    runs = {seed: f"fed-{'ours' if by_us else 'own'}-{seed}" for seed in options.seeds}
    row(
        title,
        scores(
            [kept(work / run, partial(fed, by_us, logs["replay"], seed, model)) for seed, run in runs.items()]
        ),
    )
