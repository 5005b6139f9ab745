"""Each example in its quick mode. Those that need battles or torchrun are tested beside their like."""

import runpy
import subprocess
import sys

import pytest

from rlkit_data.cli import main
from rlkit_trainers import collect
from tests.running import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs a script in this process, which spares importing torch again, and gives what it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("train_bc.py", "student ["),
        ("train_world_model.py", "5 steps ahead"),
        ("train_deep_supervision.py", "supervision step 8"),
        ("train_dyna.py", "lookahead 1 ["),
    ],
)
def test_an_example_runs_on_bomberman(name, expected, example, tmp_path):
    collect(tmp_path / "data", policy="random", episodes=8)
    assert expected in example(name, tmp_path / "data", tmp_path / "run", "--quick")


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("behavior_cloning.py", "bomberman", "epoch 1: held-out accuracy"),
        ("plan_tabular.py", "FrozenLake-v1", "the optimum        0.542"),
        ("shape_arm_log.py", "arm-sparse", "revision 2"),
    ],
)
def test_an_example_reads_a_dataset(name, env, expected, example, tmp_path):
    collect(tmp_path, env=env, policy="random", episodes=10)
    assert expected in example(name, tmp_path, "--quick")


@pytest.mark.parametrize("env", ["Taxi-v3", "Pendulum-v1"])
def test_both_ways_to_d3rlpy(env, example, tmp_path):
    collect(tmp_path / "data", env=env, policy="random", episodes=3)
    assert "d3rlpy fit [" in example("train_d3rlpy.py", tmp_path / "data", tmp_path / "run", "--quick")


def test_an_own_network_is_trained_played_and_exported(example, tmp_path):
    assert "after 5 updates" in example("own_network.py", tmp_path, "--quick")
    assert (tmp_path / "policy.pt2").exists()


def test_a_teacher_is_trained_logged_and_cloned(example, tmp_path):
    assert example("teach_and_clone.py", tmp_path, "--quick").count("and its clone") == 2


@pytest.mark.filterwarnings("ignore::rlkit_trainers.charts.ReferenceWarning")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chart_d3rlpy.py", "d3rlpy CQL"),
        ("chart_monitor.py", "look at flow"),
        ("tennessee_eastman.py", "| column_3 |"),
    ],
)
def test_a_chart_example_makes_its_own_data(name, expected, example):
    assert expected in example(name, "--quick")


def test_tokens_are_replayed_from_the_first(example, tmp_path):
    loss, replayed = example(
        "train_unroll.py", tmp_path, "--text", "mississippi river", "--quick"
    ).splitlines()
    assert float(loss.split()[2]) < 0.01
    assert replayed == "replayed: mississippi"


def test_the_demo_runs_twice_and_spares_other_files(example, tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda words, check: main(words[3:], standalone_mode=False))
    for _ in range(2):
        assert "student" in example("demo.py", tmp_path, "--quick").split("Score over")[1]
    assert (tmp_path / "game.gif").exists()
    (tmp_path / ".demo").unlink()
    with pytest.raises(SystemExit, match="did not write"):
        example("demo.py", tmp_path, "--quick")
