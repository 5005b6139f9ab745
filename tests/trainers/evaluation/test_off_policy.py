from functools import partial

import gymnasium
import numpy as np
import pytest

from rlkit_data import RlkitError, load_dataset
from rlkit_trainers import collect, evaluate, fit, load_policy
from rlkit_trainers.evaluation.off_policy import weighted_importance_sampling
from rlkit_trainers.tabular import FiniteMDP, policy_evaluation
from tests.running import cli_json
from tests.trainers.logs import write


def test_importance_sampling_finds_the_exact_value_from_another_policys_log(tmp_path):
    lake = partial(gymnasium.make, "FrozenLake-v1", desc=["SF", "HG"], max_episode_steps=6)
    collect(tmp_path / "train", env=lake, policy="random", episodes=300, workers=1)
    run = fit("tabular", tmp_path / "train", tmp_path / "run", gamma=0.9)
    collect(tmp_path / "log", env=lake, policy=run, epsilon=0.4, episodes=1000, workers=1)
    mdp, actions = FiniteMDP.from_env(lake()), load_policy(run).act(np.arange(4))
    for gamma in (0.7, 1):
        exact = mdp.start @ policy_evaluation(mdp, actions, gamma, horizon=6)
        found = cli_json("evaluate", run.path, "--dataset", tmp_path / "log", "--gamma", gamma)[
            "importance_sampling"
        ]
        low, high = found["interval"]
        assert low < exact < high < low + 0.2
    assert 100 < found["effective_sample_size"] < 500 and found["unsupported_steps"] == 0
    assert load_dataset(tmp_path / "log").episodes["return"].mean() < low


def test_the_interval_covers_the_truth_as_often_as_it_claims(rng):
    """Three coin tosses, logged at even odds. The policy always calls heads, which pay 1 on average."""
    hits = 0
    for _ in range(400):
        heads = rng.random((400, 3)) < 0.5
        log_weights = np.where(heads, np.log([2, 2, 2]), -np.inf).sum(axis=1)
        found = weighted_importance_sampling(
            log_weights, (heads * rng.exponential(size=heads.shape)).sum(axis=1)
        )
        assert found["effective_sample_size"] == pytest.approx(heads.all(axis=1).sum())
        hits += found["interval"][0] < 3 < found["interval"][1]
    assert 0.91 < hits / 400 < 0.98


def test_a_log_that_cannot_tell_says_so(tmp_path, caplog):
    step = {"states": np.array([0, 1]), "terminations": [True]}
    lessons = [step | {"actions": [action], "rewards": [float(action)]} for action in (0, 1)]
    run = fit("tabular", write(tmp_path / "train", lessons), tmp_path / "run")
    assert "importance_sampling" not in evaluate(run, dataset=tmp_path / "train")
    log = write(tmp_path / "log", [lessons[0] | {"behavior_probabilities": [1.0]}, lessons[1]])
    found = evaluate(run, dataset=log)["importance_sampling"]
    assert (found["value"], found["interval"], found["episodes"], found["unsupported_steps"]) == (
        None,
        None,
        1,
        1,
    )
    assert "is biased" in caplog.text and "too few to trust" in caplog.text
    with pytest.raises(RlkitError, match="holds 0"):
        evaluate(run, dataset=write(tmp_path / "bad", [lessons[1] | {"behavior_probabilities": [0.0]}]))
