"""A dataset or a chart may be published, so neither may tell where on a machine it came from."""

import hashlib
import json
import shutil

import numpy as np
import pytest

from rlkit_data import load_dataset
from rlkit_trainers import charts, collect, fit, teach
from tests.running import cli

SECRET = "home-of-someone"


@pytest.fixture
def home(tmp_path):
    (tmp_path / SECRET).mkdir()
    return tmp_path / SECRET


def assert_no_path_in_files(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files and not [file for file in files if SECRET.encode() in file.read_bytes()]


def assert_no_path_in_dataset(folder):
    assert_no_path_in_files(folder)
    assert SECRET not in str([episode.metadata for episode in load_dataset(folder)])  # Stored compressed.


def test_collect_names_a_run_by_its_folder_and_its_weights(home, monkeypatch):
    collect(home / "log", env="maze", episodes=2)
    runs = [fit("bc", home / "log", home / f"{n}" / "student", epochs=1, hidden=4, seed=n) for n in (0, 1)]
    moved = shutil.copytree(runs[0], home / "elsewhere" / "student")
    monkeypatch.chdir(moved)
    for policy in (*runs, str(moved), ".", "random"):
        collect(home / "data", env="maze", policy=policy, episodes=1)
    digests = [hashlib.sha256((run.path / "weights.safetensors").read_bytes()).hexdigest() for run in runs]
    first, second = (f"student@{digest[:8]}" for digest in digests)
    assert first != second
    assert load_dataset(home / "data").episodes["policy"].to_list() == [first, second, first, first, "random"]
    assert f"{second} plays maze" in cli("log", home / "data").stdout
    assert_no_path_in_dataset(home / "data")


def test_a_replay_holds_neither_its_run_nor_the_one_it_started_from(home):
    small = {"steps": 16, "envs": 1, "validation_episodes": 2, "hidden": 4}
    start = teach("discrete-sac", "CartPole-v1", home / "start", **small)
    teach("discrete-sac", "CartPole-v1", home / "run", init=start, replay=home / "replay", **small)
    assert set(load_dataset(home / "replay").episodes["policy"]) == {"discrete-sac in training"}
    assert_no_path_in_dataset(home / "replay")


@pytest.mark.filterwarnings("ignore::rlkit_trainers.charts.ReferenceWarning")
def test_a_charts_log_policy_results_and_folder_hold_names_alone(home, rng):
    design = charts.Design(windows=(3, 5), trees=10)
    charts.calibrate(home / "limits", arl0=20, runs=40, design=design, reference_rows=50, workers=1)
    charts.log(home / "limits", home / "log", episodes=200)
    policy = charts.train("lightgbm", home / "log", home / "learnt")
    charts.evaluate(home / "limits", [policy], home / "results", in_control_runs=10, shifted_runs=2)
    np.savetxt(home / "plant.csv", rng.normal(size=(150, 3)), delimiter=",")
    charts.fit_chart(home / "plant.csv", home / "chart", policy=policy, runs=10, workers=1)

    assert json.loads((policy / "policy.json").read_text())["log"]["name"] == "log"
    assert json.loads((home / "results" / "results.json").read_text())["policies"] == ["learnt"]
    assert charts.load_chart(home / "chart").report["warnings"][0].startswith("plant.csv is too short")
    assert_no_path_in_dataset(home / "log")
    for name in ("limits", "learnt", "results", "chart"):
        assert_no_path_in_files(home / name)
