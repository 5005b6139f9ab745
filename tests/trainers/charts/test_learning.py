import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlkit_data import DatasetWriter, load_dataset
from rlkit_data.errors import RunError, SettingError, UnsuitableError
from rlkit_trainers import charts, load_policy
from rlkit_trainers.charts.neural.networks import cnn
from rlkit_trainers.charts.rules import Highest
from rlkit_trainers.charts.study import rewards
from rlkit_trainers.charts.study.calibration import load_calibration
from rlkit_trainers.charts.study.evaluation import Trial, baselines
from rlkit_trainers.charts.study.simulation import Fault
from tests.running import cli, cli_json

NOT_READY = -np.inf


def test_alg1_pays_for_the_calmest_window_in_control_and_the_loudest_under_a_fault():
    excess = np.array([[-1, -3, -2], [-1, -3, NOT_READY], [-1, NOT_READY, NOT_READY]])
    assert rewards.alg1(excess, np.zeros(3)).tolist() == [[-2, 1, -1], [-2, 1, -2], [0, -2, -2]]
    assert rewards.alg1(excess, np.ones(3)).tolist() == [[1, -2, -1], [1, -2, -2], [0, -2, -2]]
    assert rewards.alg1(np.arange(5.0)[None], np.zeros(1)).tolist() == [[1, 0, -1, -1.5, -2]]


def test_run_length_charges_each_row_of_delay_and_each_false_alarm():
    assert rewards.run_length(np.array([[-1, 1], [-1, 1]]), np.array([0, 1])).tolist() == [[0, -20], [-1, 0]]


def test_morl_pays_once_for_a_true_alarm_and_does_not_shrink():
    excess, delays = np.array([[-0.25, 0.5]] * 3), np.array([0, 10, 11])
    parts = rewards.morl_parts(excess, delays, alarmed=np.array([False, False, True]))
    assert parts["sensitivity"].tolist() == [[0, 0], [0, 0.9], [0, 0]]
    assert parts["stability"].tolist() == [[-0.75, -1.5], [0, 0], [0, 0]]
    morl, random = rewards.Rewards("morl"), np.random.default_rng(0)
    for _ in range(20):
        steps = random.normal(size=(500, 3)), random.integers(-9, 9, 500), random.integers(3, size=500)
        morl(*steps, np.zeros(500, bool))
    for part in rewards.MORL_WEIGHTS:
        assert morl.parts[f"{part}_z"].std() == pytest.approx(1, abs=0.15)


def test_the_log_is_an_ordinary_dataset_with_every_statistic(study):
    dataset, limits = load_dataset(study / "log"), load_calibration(study / "limits").limits
    assert {"none", "I", "II", "spread", "shape"} == set(dataset.episodes["fault"])
    assert not [f for f in cli_json("check", study / "log")["findings"] if f["severity"] == "error"]
    episode = dataset[1]
    steps = np.arange(len(episode["actions"]))
    np.testing.assert_allclose(
        episode["distances"][14:], (limits.limits - episode["statistics"][14:]) / limits.spreads, atol=1e-4
    )
    np.testing.assert_allclose(
        episode["action_probabilities"][[0, 9, 14]], [[1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3]
    )
    assert (episode["rewards"] == episode["action_rewards"][steps, episode["actions"]]).all()
    assert episode["faulty"].argmax() == episode.metadata["in_control_rows"]


def test_a_log_scores_a_rule_exactly(study):
    dataset = load_dataset(study / "log")[20:60]
    alarms = [episode["ready"][:, 1] & (episode["distances"][:, 1] < -0.3) for episode in dataset]
    expected = [found.argmax() + 1 if found.any() else np.inf for found in alarms]
    assert charts.read_log(dataset).run_lengths(Highest((1,)), 0.3).tolist() == expected


def test_the_boosted_policy_does_well_where_each_single_chart_fails(study, combined):
    calibration = load_calibration(study / "limits")
    design = calibration.detector.design
    trial = Trial(
        calibration, baselines(design) | {"learned": charts.load_rule(combined, design, 10)}, seed=0
    )
    shifted, spread = (trial.under(fault, 150, ("zero",)) for fault in (Fault("I", 2), Fault("spread", 2)))
    assert shifted["zero", "learned"].mean < 0.7 * min(
        shifted["zero", name].mean for name in ("window 15", "T2")
    )
    assert spread["zero", "learned"].mean < 0.7 * min(
        spread["zero", name].mean for name in ("window 15", "MEWMA")
    )


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        ("pg", {"network": "cnn", "reward": "morl", "inputs": "rows"}),
        ("pg", {"network": "cnn-lstm", "reward": "alg1"}),
        ("sac", {"network": "cnn", "reward": "run-length"}),
        ("sac", {"network": "cnn-lstm", "reward": "morl", "inputs": "rows"}),
        ("d3rlpy:DiscreteCQL", {}),
        ("pg", {"network": "cnn", "online": True, "episodes": 1, "validation_episodes": 2}),
        ("sac", {"network": "cnn", "online": True, "steps": 10, "validation_episodes": 2, "reward": "morl"}),
    ],
)
def test_each_learner_gives_a_rule_that_picks_only_ready_windows(study, tmp_path, learner, settings):
    source, length = (study / "limits", {}) if "online" in settings else (study / "log", {"updates": 3})
    policy, log = (
        charts.train(learner, source, tmp_path / "policy", **settings, **length),
        charts.read_log(load_dataset(study / "log")[:2]),
    )
    scores = charts.load_rule(policy, log.design, 10).scores(log.runs)[0]
    assert np.isneginf(scores[:4]).all() and np.isfinite(scores[4:]).all()


def test_the_policy_gradient_learns_to_test_the_calmest_window_in_control(study, tmp_path):
    charts.train("pg", study / "log", tmp_path / "policy", updates=200, learning_rate=3e-3)
    policy, env = (
        load_policy(tmp_path / "policy"),
        charts.ChartEnv(study / "limits", rows=150, in_control_rows=150),
    )
    (state, info), earned, done = env.reset(seed=0), [], False
    while not done:
        state, reward, _, done, info = env.step(policy.act(state[None], info["action_mask"][None])[0])
        earned.append(reward)
    assert np.mean(earned) > -0.25  # Any fixed window earns -2/3.


def test_the_cnn_has_the_reference_designs_layers():
    shapes = [tuple(weights.shape) for weights in cnn(15, 10, 3).parameters()][::2]
    assert shapes == [(16, 1, 4, 4), (8, 16, 4, 4), (288, 288), (3, 288)]


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_chart_is_a_gymnasium_environment(study):
    settings = {"limits": study / "limits", "inputs": "rows", "rows": 20, "in_control_rows": 8}
    env = gymnasium.make("rlkit_trainers.charts.study.env:rlkit/Chart-v0", **settings)
    check_env(env.unwrapped)
    state, info = env.reset(seed=0)
    assert not state[:10].any() and state[10:].all() and info["action_mask"].tolist() == [True, False, False]
    steps = [env.step(0) for _ in range(16)]
    np.testing.assert_array_equal(steps[0][0][:-1], state[1:])
    assert [step[4]["faulty"] for step in steps] == [False] * 4 + [True] * 12
    assert [step[3] for step in steps] == [False] * 15 + [True]


def test_what_cannot_be_learnt_or_used_is_refused_and_leaves_nothing(study, combined, tmp_path):
    with DatasetWriter(tmp_path / "other") as writer:
        writer.add({"states": np.zeros((3, 2)), "actions": np.zeros(3, int)})
    with pytest.raises(UnsuitableError, match="holds no chart episodes"):
        charts.train("lightgbm", tmp_path / "other", tmp_path / "policy")
    with pytest.raises(SettingError, match="takes no network"):
        charts.train("lightgbm", study / "log", tmp_path / "policy", network="cnn")
    with pytest.raises(RunError, match="is not a run"):
        charts.train("pg", study / "log", tmp_path / "policy", updates=1, init=tmp_path / "other" / "..")
    assert (
        "no learner 'ppo'"
        in cli("chart", "train", "ppo", study / "log", "-o", tmp_path / "p", status=1).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["other"]
    with pytest.raises(UnsuitableError, match=r"windows \[5, 10, 15\], not \[3, 10, 17\]"):
        charts.load_rule(combined, charts.Design(windows=(3, 10, 17)), 10)
    origin = json.loads((combined / "policy.json").read_text())["log"]
    assert origin["checksum"] == load_dataset(study / "log").checksum
