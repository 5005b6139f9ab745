import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlkit_data import RlkitError, load_dataset
from rlkit_trainers import Run, collect, evaluate, fit, load_policy, teach
from rlkit_trainers.teachers.discrete_sac import DiscreteSAC
from rlkit_trainers.teachers.medium import keep_medium, save_stage
from rlkit_trainers.teachers.reinforce import Reinforce
from tests.running import cli, cli_json
from tests.trainers.logs import CORRIDOR, write
from tests.trainers.training.test_fit import weights

OWN = ["reinforce", "discrete-sac"]
SMALL = {
    "reinforce": {"steps": 1500, "learning_rate": 0.02},
    "discrete-sac": {"steps": 600, "learning_rate": 0.02, "batch_size": 32, "gamma": 0.5},
    "a2c": {"steps": 1500, "learning_rate": 0.01, "round_steps": 4},
    "ppo": {"steps": 1000, "learning_rate": 0.01, "round_steps": 8, "batch_size": 64, "passes": 4},
    "dqn": {"steps": 800, "learning_rate": 0.01, "round_steps": 8, "warm_up": 64, "n_step": 1, "gamma": 0.5},
    "sac": {"steps": 400, "learning_rate": 0.02, "warm_up": 64, "batch_size": 32, "gamma": 0},
}


@pytest.fixture(autouse=True)
def no_curves(request, monkeypatch):
    """Drawing takes longer than these runs do."""
    if "draws" not in request.node.name:
        for module in ("training.loop", "teachers.medium"):
            monkeypatch.setattr(f"rlkit_trainers.{module}.draw_curves", lambda *_: b"")


class Echo(gymnasium.Env):
    """Four steps that each pay 1 for repeating the state's sign: as action 0 or 1, or as a number 10 or 20.

    Action 2 is illegal.
    """

    def __init__(self, continuous=False):
        self.observation_space, self.continuous = spaces.Box(0, 2000, (1,)), continuous
        self.action_space = spaces.Box(10, 20, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        assert self.continuous or action != 2
        reward = 1 - abs((action[0] - 10) / 10 - self.sign) if self.continuous else action == self.sign
        self.steps += 1
        state, info = self.show()
        return state, float(reward), self.steps == 4, False, info

    def show(self):
        self.sign = self.np_random.integers(2)
        return np.float32([1000 + self.sign]), {} if self.continuous else {"action_mask": np.int8([1, 1, 0])}


def quickly(name, env, folder, **settings):
    return teach(
        name, env, folder, **{"hidden": 16, "validation_episodes": 4} | SMALL.get(name, {}) | settings
    )


@pytest.mark.parametrize(("name", "continuous"), [*((name, name == "sac") for name in SMALL), ("ppo", True)])
def test_a_teacher_learns_within_its_masks_and_logs_all_it_saw(name, continuous, tmp_path):
    env = partial(Echo, continuous)
    run = quickly(name, env, tmp_path / "run", replay=tmp_path / "run" / "replay", stop_at=3.3)
    assert evaluate(run, env=env, episodes=30)["mean_return"] > 3.3
    last, replay = run.metrics[-1], load_dataset(run.path / "replay")
    assert replay.num_steps == last["steps"] < SMALL[name]["steps"]
    assert replay.episodes["seed"].n_unique() == len(replay)
    assert ("behavior_probabilities" in replay[0]) == (name in OWN)
    assert set(evaluate(run, dataset=replay)) & {"accuracy", "action_error"}
    files = [file for file in [*run.path.iterdir(), *run.medium.path.iterdir()] if file.is_file()]
    assert {file.suffix for file in files if file.name != ".lock"} == {
        ".json",
        ".jsonl",
        ".png",
        ".safetensors",
    }


def test_the_command_draws_curves_and_keeps_a_medium_level_to_collect_from(tmp_path):
    run, flags = Run(tmp_path / "run"), ["--steps", 400, "--envs", 2, "--validation-episodes", 2]
    result = cli_json("teach", "reinforce", "--env", "maze", "-o", run.path, "--seed", 2, *flags)
    assert (result["run"], result["medium"]["run"]) == (str(run.path), str(run.path / "medium"))
    assert {"mean_return", "mean_length"} <= run.metrics[-1]["train"].keys() & run.metrics[-1][
        "validation"
    ].keys()
    assert (run.path / "curves.png").read_bytes().startswith(b"\x89PNG")
    cli("collect", "--env", "maze", "--policy", run.path / "medium", "--episodes", 2, "-o", tmp_path / "data")
    assert len(load_dataset(tmp_path / "data")) == 2


def test_medium_is_the_checkpoint_before_the_best_that_is_nearest_to_halfway(tmp_path, caplog):
    run = quickly("reinforce", Echo, tmp_path, steps=1)

    def choose(returns, best):
        for steps in range(len(returns)):
            save_stage(run, 1000 + steps, {"steps": torch.tensor(steps)})
        rows = [
            {"steps": 1000 + s, "best": s == best, "validation": {"mean_return": r}}
            for s, r in enumerate(returns)
        ]
        run.write_metrics(rows)
        caplog.clear()
        keep_medium(run, random_return=-100)
        assert not (run.path / ".stages").exists()
        return int(run.medium.read_tensors("weights.safetensors")[0]["steps"]), "No checkpoint" in caplog.text

    assert choose([-90, 20, -30, 100, 0], best=3) == (1, False)
    assert choose([-90, 100], best=1) == (0, True)


@pytest.mark.parametrize("name", ["discrete-sac", "dqn"])
def test_the_seed_decides_the_run(name, tmp_path):
    first, again, other = (
        quickly(name, Echo, tmp_path / str(i), seed=s, steps=128) for i, s in enumerate([1, 1, 2])
    )
    assert weights(first, "checkpoint.safetensors") == weights(again, "checkpoint.safetensors")
    assert first.metrics == again.metrics and weights(first) != weights(other)


@pytest.mark.parametrize("name", ["reinforce", "discrete-sac", "a2c"])
def test_a_run_resumes_with_its_weights_curves_and_new_episodes(name, tmp_path):
    run = quickly(name, Echo, tmp_path / "run", replay=tmp_path / "replay", max_minutes=1e-9)
    (before,) = run.metrics
    teach(name, Echo, run, replay=tmp_path / "replay", resume=True, steps=96)
    replay = load_dataset(tmp_path / "replay")
    assert (run.metrics[0], run.metrics[-1]["steps"], replay.num_steps) == (before, 96, 96)
    assert replay.episodes["seed"].n_unique() == len(replay)
    assert load_policy(run.medium).act(np.float32([[1000]])).shape == (1,)
    with pytest.raises(RlkitError, match="its environment is Echo, not maze"):
        teach(name, "maze", run, resume=True)


class Anything(gymnasium.Env):
    def __init__(self, states, actions, reward=0.0):
        self.observation_space, self.action_space, self.reward = states, actions, reward

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), self.reward, True, False, {}


@pytest.mark.parametrize(
    ("name", "states", "actions"),
    [
        ("dqn", spaces.Discrete(5, start=3), spaces.Discrete(3, start=-1)),
        ("a2c", spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.MultiDiscrete([2, 3])),
        (
            "a2c",
            spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
            spaces.Box(-np.inf, np.inf, (2, 2)),
        ),
        ("discrete-sac", spaces.Dict(a=spaces.Dict(b=spaces.MultiBinary(2))), spaces.MultiBinary(2)),
    ],
)
def test_any_spaces_will_do(name, states, actions, tmp_path):
    env = partial(Anything, states, actions)
    run = quickly(name, env, tmp_path / "run", steps=72, replay=tmp_path / "data")
    collect(tmp_path / "data", env=env, policy=run, episodes=2)
    assert load_dataset(tmp_path / "data").num_steps == run.metrics[-1]["steps"] + 2


def test_both_levels_of_skills_train_and_each_skill_is_logged_until_it_ends(tmp_path):
    settings = {"steps": 320, "warm_up": 32, "batch_size": 8, "hidden": 8, "validation_episodes": 2}
    run = teach(
        "skills",
        "arm-unsafe",
        tmp_path / "run",
        replay=tmp_path / "data",
        round_steps=40,
        updates_per_step=0.02,
        **settings,
    )
    assert {"low_critic_loss", "high_critic_loss"} <= run.metrics[-1]["train"].keys()
    collect(tmp_path / "data", env="arm-unsafe", policy=run, episodes=2)
    lengths = set()
    for episode in load_dataset(tmp_path / "data"):
        skills, ages, hands = episode["skills"], episode["skill_steps"], episode["states"][:, 7:10]
        assert ages[0] == 0
        for t in range(1, episode.num_steps):
            moved = (hands[t] - hands[t - 1 - ages[t - 1]])[skills[t - 1] // 2] * (-1) ** skills[t - 1]
            if moved >= 0.05 or ages[t - 1] == 9:
                assert ages[t] == 0
                lengths.add(ages[t - 1] + 1)
            else:
                assert (skills[t], ages[t]) == (skills[t - 1], ages[t - 1] + 1)
    assert min(lengths) < max(lengths) == 10


def test_discrete_sac_finds_the_way_from_random_walks(corridor, tmp_path):
    settings = {"gamma": 0.8, "temperature": 0.02, "conservatism": 0, "target_rate": 0.2}
    run = fit("discrete-sac", corridor, tmp_path, updates=120, hidden=16, learning_rate=0.01, **settings)
    assert load_policy(run).act(np.arange(CORRIDOR - 1)).tolist() == [1] * (CORRIDOR - 1)


@pytest.mark.parametrize(("conservatism", "action"), [(0, 0), (2, 1)])
def test_conservatism_keeps_to_the_common_action_over_a_rare_lucky_one(conservatism, action, tmp_path):
    steps = {"states": np.zeros((9, 1)), "actions": [0] + [1] * 7, "rewards": [0.5] + [0] * 7}
    log = write(tmp_path / "data", [steps])
    settings = {"gamma": 0, "hidden": 4, "learning_rate": 0.02, "conservatism": conservatism}
    run = fit("discrete-sac", log, tmp_path / "run", epochs=50, validation=0, **settings)
    assert load_policy(run).act(np.zeros((1, 1))).tolist() == [action]


def test_the_temperature_holds_the_entropy_at_its_share_of_what_the_masks_allow(tmp_path):
    settings = {"target_entropy": 0.8, "temperature": 0.5, "learning_rate": 0.007, "gamma": 0}
    run = quickly("discrete-sac", Echo, tmp_path, steps=400, envs=2, **settings)
    assert run.metrics[-1]["train"]["entropy"] == pytest.approx(0.8 * np.log(2), abs=0.05)


def test_reinforce_undoes_the_loggers_preference(tmp_path, rng):
    """Action 0 pays 1, action 1 pays 1.2, and action 2 nothing. Uncorrected, the commoner 0 would win."""
    chances, actions = np.array([0.5, 0.1, 0.4]), rng.choice(3, 600, p=[0.5, 0.1, 0.4])
    steps = {"states": np.ones((600, 1)), "actions": actions, "rewards": np.array([1, 1.2, 0])[actions]}
    log = write(tmp_path / "data", [steps | {"behavior_probabilities": chances[actions]}])
    run = fit("reinforce", log, tmp_path / "run", epochs=20, gamma=0, validation=0, learning_rate=0.03)
    assert load_policy(run).act(np.ones((1, 1))).tolist() == [1]


@pytest.mark.parametrize("base", [Reinforce, DiscreteSAC])
def test_your_own_network_learns_from_the_rewards_of_actions_that_were_never_taken(base, tmp_path, rng):
    class Linear(base):
        def make_actor(self):
            return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(9, 3))

        make_critic = make_actor

    def episode():
        states = rng.normal(size=(50, 3, 3))
        rewards = np.column_stack([np.zeros(50), states[:, 0, 0], np.full(50, np.nan)])
        masks = np.tile([True, True, False], (50, 1))
        return {"states": states, "actions": [0] * 50, "action_rewards": rewards, "action_masks": masks}

    data = write(tmp_path / "data", [episode() for _ in range(10)])
    run = fit(Linear, data, tmp_path / "run", epochs=15, batch_size=128, gamma=0, learning_rate=0.05)
    best = max(row["validation"]["mean_reward"] for row in run.metrics)
    held_out = data.split(0.9, 0.1, seed=0)[1].column("action_rewards")
    assert best == pytest.approx(np.nanmax(held_out, axis=1).mean(), rel=0.05)


def test_mistakes_are_named_and_leave_nothing_behind(signs, sign_run, tmp_path, monkeypatch):
    run, one = tmp_path / "run", Echo()
    unbounded = partial(Anything, spaces.Discrete(2), spaces.Box(-np.inf, np.inf))
    for mistake, message in [
        (lambda: teach("dqn", "Pendulum-v1", run, validation_episodes=2), "Pendulum-v1 does not suit dqn"),
        (lambda: teach("sac", "maze", run), "Teach discrete-sac"),
        (lambda: teach("sac", unbounded, run), "no bounds"),
        (lambda: teach("skills", "maze", run), "position_features"),
        (lambda: teach("bc", "maze", run), "no teacher 'bc'"),
        (lambda: teach("ppo", "maze", run, epochs=3), "no setting 'epochs'"),
        (lambda: teach("ppo", one, run), "a function that makes"),
        (lambda: teach("ppo", lambda: one, run), "one environment twice"),
        (lambda: teach("ppo", "maze", run, replay=sign_run), "is not a dataset"),
        (lambda: teach("ppo", partial(Anything, *[spaces.Discrete(2)] * 2, np.nan), run), "NaN"),
        (lambda: teach("reinforce", "maze", sign_run), "is not empty"),
        (lambda: fit("reinforce", signs, run), "neither 'behavior_probabilities' nor"),
        (lambda: fit("reinforce", signs, run, steps=3), "no setting 'steps'"),
    ]:
        with pytest.raises(RlkitError, match=message):
            mistake()
    assert "Choose from a2c" in cli("teach", "rainbow", status=2).stderr
    monkeypatch.delitem(sys.modules, "rlkit_trainers.teachers.sb3.algorithms")
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    assert (
        "pip install 'rlkit-data[teachers]'"
        in cli("teach", "ppo", "--env", "maze", "-o", run, status=1).stderr
    )
    assert list(tmp_path.iterdir()) == []


def test_diverging_stops_with_advice(tmp_path):
    with pytest.raises(RlkitError, match="--learning-rate"):
        quickly("ppo", Echo, tmp_path, learning_rate=1e30)
