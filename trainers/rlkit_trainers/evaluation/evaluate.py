"""`evaluate`: judge a run against logged episodes, or by playing."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from rlkit_data import Dataset, load_dataset
from rlkit_data.errors import SettingError, UnsuitableError, require
from rlkit_data.progress import progress_bar
from rlkit_data.system.atomic import atomic_output
from rlkit_trainers.battle.arena import is_showdown
from rlkit_trainers.envs import EnvSource, env_name, make_env
from rlkit_trainers.evaluation.battles import evaluate_battles
from rlkit_trainers.inference.players import SCRIPTED, make_player, run_or_script, with_code
from rlkit_trainers.play.episodes import Player, judge, play_episodes

if TYPE_CHECKING:
    from rlkit_trainers.inference.players import Who

TOGETHER = 100  # Episodes that are played as one batch.
GIF_FRAME_MS = 100


def evaluate(
    run: "Who",
    *,
    dataset: Dataset | str | os.PathLike[str] | None = None,
    env: EnvSource | None = None,
    episodes: int = 100,
    seed: int = 0,
    lookahead: int = 0,
    gif: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    gamma: float | None = None,
    network: Callable[..., Any] | None = None,
    algorithm: type[Any] | None = None,
    estimate: bool = False,
    horizon: int | None = None,
    opponent: str | os.PathLike[str] | None = None,
    format: str | None = None,
    team: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Judge a run on `dataset`, or by playing `env`. Returns JSON data.

    Args:
        run: a run folder. With `env`, also "teacher", "random", a loaded policy, or any function from a batch
            of NumPy states to actions. That gets `action_masks` too, if it has such a parameter.
        dataset: gives the algorithm's own metrics. Of the dataset that the run learnt from, only the
            validation episodes are used, and `split` says so. If it has `behavior_probabilities`,
            `importance_sampling` estimates the return that playing would give.
        env: a name such as "bomberman", a Gymnasium id, or a function that makes an environment. Gives
            `mean_return` with its `standard_error`. Where the last `info` has `score`, `is_success` or
            `violations`, also `mean_score` with its `score_standard_error`, `success_rate` or `violations`.
        seed: episode i starts from `reset(seed=seed + i)`, so all players meet the same games.
        lookahead: as for `load_policy`.
        gif: where to save a picture of the first episode.
        gamma: the discount of the return that is estimated on a dataset: by default 1, with `estimate` 0.99.
        network, algorithm: as for `load_policy`.
        estimate: add what `estimate_return` gives for all of `dataset`, with `horizon` and `seed`.
        opponent: in the environment "showdown", "heuristics" (the default), "max-power", "random" or a run.
            Any of these may also be `run`. The result has `win_rate` and `invalid_choices`.
        format: of those battles, such as "gen9randombattle"; by default one that suits the run.
        team: for a format without random teams, a file with one, or a folder of such.
    """
    if (estimate and dataset is None) or (horizon is not None and not estimate):
        raise SettingError("--estimate needs --dataset, and --horizon needs --estimate. Give those too.")
    gamma = (0.99 if estimate else 1.0) if gamma is None else gamma
    if not 0 <= gamma <= 1 or (gamma != 1 and dataset is None):
        raise SettingError(f"gamma is {gamma}. Give a value from 0 to 1, and only with a dataset.")
    battles = is_showdown(env, opponent=opponent, format=format, team=team)
    run = with_code(run if battles else run_or_script(run, env), network, algorithm)
    if not isinstance(run, str | os.PathLike) and (dataset is not None or lookahead):
        raise SettingError("A dataset and a lookahead need a run's folder. Give that, or just env= to play.")
    if dataset is not None and env is None and gif is None and run not in SCRIPTED:
        from rlkit_trainers.evaluation.estimate import estimate_return  # Scripted players need no torch.
        from rlkit_trainers.evaluation.on_logs import assess_run
        from rlkit_trainers.inference.policy import load_policy

        logged = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
        if not estimate:
            return assess_run(run, logged, device, lookahead, gamma)
        policy = load_policy(run, device=device, lookahead=lookahead)
        report = assess_run(run, logged, device, lookahead, None)
        return report | estimate_return(policy, logged, gamma, horizon=horizon, seed=seed)
    if env is None or dataset is not None:
        raise SettingError(
            "Give a run and a dataset, or else an environment to play. A GIF needs the latter."
        )
    if episodes < 1 or seed < 0:
        raise SettingError("episodes must be at least 1, and seed at least 0.")
    if battles:
        if gif is not None or lookahead:
            raise SettingError(
                "Battles have no pictures and no model to search. Leave out --gif and --lookahead."
            )
        return evaluate_battles(run, opponent, episodes, seed, format=format, team=team, device=device)
    player = make_player(run, env, device, lookahead)
    if gif is not None:
        _save_gif(Path(gif), env, player, seed)

    plays = []
    with progress_bar(episodes, "play", "episode") as bar:
        for start in range(seed, seed + episodes, TOGETHER):
            plays += play_episodes(env, player, range(start, min(start + TOGETHER, seed + episodes)))
            bar.update(len(plays) - bar.n)
    return {"env": env_name(env), "episodes": episodes, "seed": seed} | judge(plays)


def _check_drawable(env: EnvSource) -> None:
    with make_env(env) as example:
        modes, mode = example.metadata.get("render_modes", ()), example.render_mode
    if callable(env) and mode != "rgb_array":
        raise UnsuitableError(f"{env_name(env)} gives no pictures. Make it with render_mode='rgb_array'.")
    if not callable(env) and "rgb_array" not in modes:
        raise UnsuitableError(
            f"{env_name(env)} cannot be drawn: it has no render mode 'rgb_array'. Leave out --gif."
        )
    with make_env(env, "rgb_array") as example:
        example.reset(seed=0)
        try:
            example.render()
        except (gymnasium.error.Error, ImportError) as error:
            raise UnsuitableError(f"{env_name(env)} cannot be drawn: {error}") from None


def _save_gif(file: Path, env: EnvSource, player: Player, seed: int) -> None:
    _check_drawable(env)
    (play,) = play_episodes(env, player, [seed], render=True)
    first, *rest = (require("PIL.Image", "train").fromarray(frame) for frame in play.frames)
    with atomic_output(file, overwrite=True) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=GIF_FRAME_MS, loop=0)
