import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from rlkit_data.cli import main
from rlkit_trainers import collect

EXAMPLES = Path(__file__).parents[2] / "examples"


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


def test_tokens_are_replayed_from_the_first(example, tmp_path):
    loss, replayed = example("train_unroll.py", tmp_path, "--text", "mississippi").splitlines()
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
