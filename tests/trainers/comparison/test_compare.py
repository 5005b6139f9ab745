import json
import shutil

import numpy as np
import pytest
from PIL import Image

from rlkit_trainers import Run, collect, compare, evaluate, fit
from tests.trainers.test_cli import command


@pytest.fixture
def make(sign_run, tmp_path):
    """Writes a run with these accuracies, of which the highest was kept."""

    def make(name, accuracies, seed=0, description=(), **settings):
        run = Run(shutil.copytree(sign_run, tmp_path / "runs" / name))
        stored = sign_run.description
        run.write_description(
            stored | {"seed": seed, "config": stored["config"] | settings} | dict(description)
        )
        run.write_metrics(
            [
                {
                    "updates": 10 * (i + 1),
                    "best": a == max(accuracies),
                    "train": {},
                    "validation": {"accuracy": a},
                }
                for i, a in enumerate(accuracies)
            ]
        )
        return run.path

    return make


def test_runs_that_differ_only_in_their_seed_share_a_row(make, tmp_path):
    runs = [
        make("a", [0.1, 0.5, 0.3]),
        make("b", [0.9], learning_rate=0.1),
        make("c", [0.2, 0.7], seed=1),
    ]
    result = compare([*runs, runs[0]])
    assert (result["settings"], result["metrics"]) == (["learning_rate"], ["accuracy"])
    first, second = result["groups"]
    assert (first["seeds"], first["updates"]) == ([0, 1], [30, 20])
    assert first["settings"] == {"learning_rate": 0.004}
    mean, std = pytest.approx(0.6), pytest.approx(0.02**0.5)
    assert first["metrics"]["accuracy"] == {"mean": mean, "std": std, "values": [0.5, 0.7]}
    assert second["metrics"]["accuracy"] == {"mean": 0.9, "std": None, "values": [0.9]}

    picture = tmp_path / "compare.png"
    lines = command("compare", tmp_path / "runs", "-o", picture).splitlines()
    assert lines[1].split()[:9] == ["bc", "0.004", "2", "20", "to", "30", "0.6", "+-", "0.14"]
    assert json.loads(command("compare", *runs, "-o", picture, "--json"))["groups"] == result["groups"]
    assert Image.open(picture).width > 500


def test_other_data_or_other_code_is_another_group(make, sign_run):
    dataset = sign_run.description["dataset"]
    runs = [
        make("a", [0.1]),
        make("moved", [0.1], 1, {"dataset": dataset | {"path": "elsewhere"}}),
        make("grown", [0.1], 2, {"dataset": dataset | {"checksum": "0" * 16}}),
        make("subclass", [0.1], 3, {"own_algorithm": "Cautious"}),
        make("narrow", [0.1], 4, {"own_network": "<lambda>", "network": "9 weights"}),
        make("wide", [0.1], 5, {"own_network": "<lambda>", "network": "99 weights"}),
    ]
    assert [group["seeds"] for group in compare(runs)["groups"]] == [[0, 1], [2], [3], [4], [5]]


def test_users_text_stays_text(make, tmp_path):
    odd = r"_$\nope{$ 試" + "\x1b[2J"
    runs = make(odd, [0.5], description={"own_algorithm": odd}), make("plain", [float("nan"), 0.5])
    shown = command("compare", *runs, "-o", tmp_path / "odd.png")
    assert r"_$\nope{$ 試\x1b[2J" in shown


def test_every_run_plays_the_same_episodes(tmp_path):
    collect(tmp_path / "log", env="maze", episodes=10, workers=1)
    runs = [
        fit("bc", tmp_path / "log", tmp_path / str(seed), seed=seed, epochs=1, hidden=4) for seed in (0, 1)
    ]
    result = compare(runs, env="maze", episodes=20, seed=3, picture=tmp_path / "played.png")
    expected = [evaluate(run, env="maze", episodes=20, seed=3)["mean_return"] for run in runs]
    assert result["metrics"][0] == "played_return"
    assert result["groups"][0]["metrics"]["played_return"]["values"] == expected


def test_mistakes_are_named_and_no_file_is_lost(make, tmp_path, caplog):
    run, mine = make("a", [0.5]), tmp_path / "mine.png"
    Image.fromarray(np.zeros((2, 2), np.uint8)).save(mine)
    assert "pass --overwrite" in command("compare", run, "-o", mine, status=1)
    assert Image.open(mine).size == (2, 2)
    assert "Choose from accuracy" in command("compare", run, "--metric", "speed", status=1)
    assert "is not a run folder" in command("compare", run, tmp_path / "nowhere", status=1)
    assert compare([run, make("begun", [], 1)])["groups"][0]["metrics"]["accuracy"]["values"] == [0.5, None]
    assert "begun has not been validated" in caplog.text
    (run / "metrics.jsonl").write_text("{")
    assert "metrics.jsonl is damaged" in command("compare", run, status=1)
