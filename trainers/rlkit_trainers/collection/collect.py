"""`collect`: play episodes in parallel, and keep them as a dataset or as a folder of pickles."""

import os
import pickle
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rlkit_data import DatasetWriter, Episode, load_dataset
from rlkit_data.episode.arrays import equal
from rlkit_data.errors import DatasetNotFoundError, SettingError, StorageError, require
from rlkit_data.progress import progress_bar
from rlkit_data.system.atomic import atomic_file
from rlkit_data.system.processes import available_cores, process_pool
from rlkit_schemas import Schema
from rlkit_trainers.battle.arena import SHOWDOWN, is_showdown, name_of
from rlkit_trainers.collection.battles import battle_episodes
from rlkit_trainers.collection.exploration import Explorer
from rlkit_trainers.envs import EnvSource, env_name, env_schema, make_env
from rlkit_trainers.inference.players import SCRIPTED, run_or_script, with_code
from rlkit_trainers.play.episodes import Play, episode_seed, play_episodes

CHUNK = 16  # Episodes that one worker plays together.
_RAW_NAME = re.compile(r"episode_(\d+)\.pt")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def collect(
    output: str | os.PathLike[str],
    *,
    env: EnvSource = "bomberman",
    policy: str | os.PathLike[str] = "teacher",
    episodes: int = 100,
    seed: int = 0,
    workers: int | None = None,
    raw: bool = False,
    game_states: bool = True,
    labels: bool = True,
    explore: str | None = None,
    epsilon: float | None = None,
    temperature: float | None = None,
    uncertainty: float | None = None,
    network: Callable[..., Any] | None = None,
    algorithm: type[Any] | None = None,
    opponent: str | os.PathLike[str] | None = None,
    format: str | None = None,
    team: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Add `episodes` episodes to the dataset `output` as one revision, creating it if need be.

    An episode's seed follows from `seed` and its place in `output`, so appending gives new games, and the
    result does not depend on `workers`.

    Args:
        env: a name such as "bomberman", a Gymnasium id, or a function that makes an environment.
        policy: who acts: "teacher", "random" or a run. Of a run, `Run.label` is stored and never its path.
        workers: processes; by default one for each core.
        raw: write a folder of `episode_XXXXXX.pt` pickles instead of a dataset.
        game_states: keep the full state of each step, where the environment gives it.
        labels: store the advice of the environment's teacher, if it has one, as `teacher_actions`. With a
            run as the policy, that is a round of DAgger (Ross et al., arXiv:1011.0686).
        explore: "epsilon-greedy" with `epsilon`, "boltzmann" with `temperature`, or "ucb" or "thompson"
            with `uncertainty`. By default the policy is greedy. Where the probability of a discrete action is
            known, it is stored as `behavior_probabilities`.
        network, algorithm: as for `load_policy`.
        opponent, format, team: for the environment "showdown", as for `evaluate`. Against "self", both sides
            of each battle are stored. There `epsilon` is 0.2 by default, and no probability is stored.
    Returns:
        `episodes`, `steps`, `mean_return`, and for a dataset its new `revision`.
    """
    if episodes < 1 or seed < 0 or (workers is not None and workers < 1):
        raise SettingError("episodes and workers must be at least 1, and seed at least 0.")
    explorer = Explorer.from_settings(
        explore, epsilon=epsilon, temperature=temperature, uncertainty=uncertainty
    )
    if is_showdown(env, opponent=opponent, format=format, team=team):
        if raw:
            raise SettingError("Battles are collected into a dataset only. Leave out --raw.")
        count, schema = _extent(output)
        policy, seed = with_code(policy, network, algorithm), episode_seed(seed, count)
        battles = battle_episodes(
            policy, opponent, episodes, seed, explorer, schema, format=format, team=team
        )
        return _store(battles, episodes, output, None, f"{name_of(policy)} plays {SHOWDOWN}")
    policy = with_code(run_or_script(policy, env), network, algorithm)
    explorer.player(policy, env)  # Fails here, and not in every worker, if they do not go together.
    first = _raw_count(Path(output).expanduser()) if raw else _extent(output)[0]
    seeds = [episode_seed(seed, first + i) for i in range(episodes)]
    name = policy if policy in SCRIPTED else require("rlkit_trainers.runs.run", "train").Run(policy).label
    metadata = {"env": env_name(env), "policy": name, **explorer.settings()}
    record = partial(_record, env, policy, explorer, game_states, labels, metadata)
    played = _in_parallel(record, seeds, 1 if explorer.keeps_counts else workers)
    if raw:
        summary: dict[str, Any] = {}
        for number, episode in enumerate(_tallied(played, episodes, summary), start=first):
            _write_raw(Path(output).expanduser() / f"episode_{number:06d}.pt", episode.fields)
        return summary
    with make_env(env) as example:
        schema = env_schema(example)
    return _store(played, episodes, output, schema, f"{name} plays {env_name(env)}")


def _store(
    played: Iterator[Episode], count: int, output: str | os.PathLike[str], schema: Schema | None, message: str
) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    with DatasetWriter(output, schema, message=message) as writer:
        for episode in _tallied(played, count, summary):
            writer.add(episode)
    return summary | {"revision": writer.revision}


def _tallied(played: Iterator[Episode], count: int, summary: dict[str, Any]) -> Iterator[Episode]:
    """The `count` episodes, under a progress bar. Their totals go into `summary`."""
    summary |= {"episodes": count, "steps": 0, "mean_return": 0.0}
    with progress_bar(count, "collect", "episode") as bar:
        for episode in played:
            summary["steps"] += len(episode.fields["rewards"])
            summary["mean_return"] += float(episode.fields["rewards"].sum()) / count
            yield episode
            bar.update()


def _record(
    env: EnvSource,
    policy: str | os.PathLike[str],
    explorer: Explorer,
    game_states: bool,
    labels: bool,
    metadata: Mapping[str, Any],
    seeds: Sequence[int],
) -> list[Episode]:
    player = explorer.player(policy, env)

    def labelling(plays: Sequence[Play]) -> Sequence[Any]:
        actions = player(plays)
        for play in plays if labels else ():
            if (advice := play.teacher_action()) is not None:
                play.notes["teacher_actions"] = advice
        return actions

    episodes = [play.episode(**metadata) for play in play_episodes(env, labelling, seeds, record=True)]
    dropped = () if game_states else ("game_states",)
    return [replace(e, fields={name: e[name] for name in e if name not in dropped}) for e in episodes]


def _in_parallel(
    record: partial[list[Episode]], seeds: Sequence[int], workers: int | None
) -> Iterator[Episode]:
    """The episodes in order, with no more than one finished chunk for each worker held in memory."""
    chunks = [seeds[start : start + CHUNK] for start in range(0, len(seeds), CHUNK)]
    workers = min(workers or available_cores(), len(chunks) - 1)
    yield from record(chunks[0])  # Played here, so that the workers find the simulator compiled.
    if workers <= 1:
        for chunk in chunks[1:]:
            yield from record(chunk)
        return
    with process_pool(workers, _ONE_THREAD) as pool:
        pending: deque[Future[list[Episode]]] = deque()
        for chunk in chunks[1:]:
            pending.append(pool.submit(record, chunk))
            if len(pending) > workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _extent(output: str | os.PathLike[str]) -> tuple[int, Schema | None]:
    """How many episodes the dataset has so far, and its schema."""
    try:
        dataset = load_dataset(output)
    except DatasetNotFoundError:
        return 0, None
    return len(dataset), dataset.schema


def _raw_count(folder: Path) -> int:
    """The number after the highest in use, so that no file is replaced."""
    if (folder / "revisions").is_dir():
        raise SettingError(f"{folder} is a dataset. Leave out --raw to add to it.")
    names = (_RAW_NAME.fullmatch(file.name) for file in folder.glob("episode_*.pt"))
    return max((int(name[1]) + 1 for name in names if name), default=0)


def _write_raw(file: Path, fields: Mapping[str, Any]) -> None:
    """Laid out like the teacher archives: one flag `dones`, and `actions` only if they are not the advice."""
    episode = dict(fields)
    episode["dones"] = episode.pop("terminations") | episode.pop("truncations")
    if equal(episode["actions"], episode.get("teacher_actions")):
        del episode["actions"]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(file, draft_name=f".{file.name}.partial") as draft:
            pickle.dump(episode, draft, protocol=4)
    except OSError as error:
        raise StorageError(
            f"{file} cannot be written: {error.strerror}. The files before it are whole."
        ) from None
