import json
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from rlkit_data import load_dataset
from rlkit_data.cli import main
from rlkit_trainers import Run, collect, evaluate, fit, load_policy
from rlkit_trainers.envs.bomberman import encode
from tests.trainers.logs import TAXI


def command(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout if status == 0 else result.stderr


def test_collect_train_and_play_the_maze(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    command("collect", "--env", "maze", "--episodes", 400, "--workers", 1, "-o", data)
    command("train", "bc", data, "-o", run, "--seed", 3, "--epochs", 10, "--hidden", 64)
    assert (Run(run).description["seed"], Run(run).description["config"]["hidden"]) == (3, 64)
    student, teacher = (
        json.loads(command("evaluate", who, "--env", "maze", "--json")) for who in (run, "teacher")
    )
    assert student == teacher
    assert json.loads(command("evaluate", run, "--dataset", data, "--json"))["accuracy"] == 1


def test_a_raw_folder_has_the_archives_layout_and_converts_to_the_same_episodes(games, tmp_path):
    for count in (2, 1):
        command("collect", "--raw", "--episodes", count, "-o", tmp_path / "raw")
    assert sorted(file.name for file in (tmp_path / "raw").iterdir()) == [
        f"episode_00000{i}.pt" for i in range(3)
    ]
    raw = pickle.loads((tmp_path / "raw" / "episode_000002.pt").read_bytes())
    assert set(raw) == {"states", "teacher_actions", "rewards", "dones", "game_states"}
    np.testing.assert_array_equal(raw["states"], [encode(game_state) for game_state in raw["game_states"]])
    command("convert", tmp_path / "raw", "-o", tmp_path / "data", "--time-limit", 400, "--workers", 1)
    converted, direct = load_dataset(tmp_path / "data"), load_dataset(games)
    assert converted.schema.name == direct.schema.name == "bomberman"
    for name in ("states", "actions", "rewards"):
        np.testing.assert_array_equal(converted.column(name), direct.column(name))


def test_the_episodes_do_not_depend_on_the_workers(tmp_path):
    for workers in (1, 2):
        collect(tmp_path / str(workers), env="CartPole-v1", policy="random", episodes=40, workers=workers)
    one, two = (load_dataset(tmp_path / name) for name in "12")
    np.testing.assert_array_equal(one.column("states"), two.column("states"))
    assert one.episodes["seed"].n_unique() == 40


def test_dagger_appends_the_students_actions_with_the_teachers_labels(game_run, tmp_path):
    collect(tmp_path / "data", episodes=1)
    result = json.loads(
        command("collect", "--policy", game_run.path, "--episodes", 2, "-o", tmp_path / "data", "--json")
    )
    first, *added = load_dataset(tmp_path / "data")
    assert (result["revision"], len(added)) == (2, 2)
    np.testing.assert_array_equal(first["actions"], first["teacher_actions"])
    assert any((episode["actions"] != episode["teacher_actions"]).any() for episode in added)
    episode, env = added[0], gymnasium.make("rlkit/Bomberman-v0").unwrapped
    previous = np.concatenate([episode["states"][:1], episode["states"][:-1]])
    np.testing.assert_array_equal(
        episode["actions"], load_policy(game_run).act(episode["states"], None, previous)
    )
    env.reset(seed=episode.metadata["seed"])
    for action, advice in zip(episode["actions"], episode["teacher_actions"], strict=True):
        assert env.teacher_action() == advice
        env.step(action)


def test_an_environments_masks_are_stored_and_obeyed(tmp_path):
    collect(tmp_path / "data", env=TAXI, policy="random", episodes=2)
    run = fit("bc", tmp_path / "data", tmp_path / "run", epochs=1, hidden=8)
    collect(tmp_path / "data", env=TAXI, policy=run, episodes=2)
    data = load_dataset(tmp_path / "data")
    assert data.column("action_masks")[np.arange(data.num_steps), data.column("actions")].all()


def test_the_mean_return_and_its_error_are_those_of_a_plain_loop():
    env, returns = gymnasium.make("CartPole-v1"), []
    for seed in range(5, 11):
        env.action_space.seed(seed + 1)
        env.reset(seed=seed)
        returns.append(1)
        while not any(env.step(env.action_space.sample())[2:4]):
            returns[-1] += 1
    result = evaluate("random", env="CartPole-v1", episodes=6, seed=5)
    assert result["mean_return"] == pytest.approx(np.mean(returns))
    assert result["standard_error"] == pytest.approx(np.std(returns, ddof=1) / 6**0.5)


def test_a_game_is_saved_as_a_gif(tmp_path):
    result = evaluate("random", env="bomberman", episodes=1, gif=tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        assert 4 <= gif.n_frames <= result["mean_length"] + 1


def test_mistakes_get_a_message_and_a_status(sign_run, signs, games, tmp_path):
    assert "Choose from" in command("train", "ppo", signs.url, "-o", tmp_path / "run", status=2)
    assert "either --dataset or --env" in command("evaluate", sign_run.path, status=2)
    assert "nowhere" in command("train", "bc", tmp_path / "nowhere", "-o", tmp_path / "run", status=1)
    assert "does not suit this run" in command("evaluate", sign_run.path, "--env", "bomberman", status=1)
    assert "takes a batch of states [B, 4]" in command(
        "evaluate", sign_run.path, "--dataset", games, status=1
    )
    assert "cannot be made" in command("evaluate", "random", "--env", "Chess", status=1)
    assert "has no teacher" in command("collect", "--env", "CartPole-v1", "-o", tmp_path / "data", status=1)
    assert "is a dataset" in command("collect", "--raw", "-o", games, status=1)
    assert list(tmp_path.iterdir()) == []


def test_help_lists_settings_and_loads_no_numpy():
    assert "--n-sup" in command("train", "deep-supervision", "--help")
    code = "import sys; from rlkit_trainers.cli import train; train(['--help'], standalone_mode=False)"
    shown = subprocess.check_output(
        [sys.executable, "-c", f"{code}; assert 'numpy' not in sys.modules"], text=True
    )
    assert "world-model" in shown
