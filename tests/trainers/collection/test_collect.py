import pickle

import gymnasium
import numpy as np

from rlkit_data import load_dataset
from rlkit_trainers import collect, fit, load_policy
from rlkit_trainers.envs.bomberman import encode
from tests.running import cli, cli_json
from tests.trainers.logs import TAXI


def test_a_raw_folder_has_the_archives_layout_and_converts_to_the_same_episodes(games, tmp_path):
    for count in (2, 1):
        cli("collect", "--raw", "--episodes", count, "-o", tmp_path / "raw")
    assert sorted(file.name for file in (tmp_path / "raw").iterdir()) == [
        f"episode_00000{i}.pt" for i in range(3)
    ]
    raw = pickle.loads((tmp_path / "raw" / "episode_000002.pt").read_bytes())
    assert set(raw) == {"states", "teacher_actions", "rewards", "dones", "game_states"}
    np.testing.assert_array_equal(raw["states"], [encode(game_state) for game_state in raw["game_states"]])
    cli("convert", tmp_path / "raw", "-o", tmp_path / "data", "--time-limit", 400, "--workers", 1)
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
    result = cli_json("collect", "--policy", game_run.path, "--episodes", 2, "-o", tmp_path / "data")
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
