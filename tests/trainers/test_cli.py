import json
import subprocess
import sys

from click.testing import CliRunner

from rlkit_data.cli import main
from rlkit_trainers import Run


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
