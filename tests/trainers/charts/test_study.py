import polars as pl
import pytest
from PIL import Image

from rlkit_data import RlkitError
from rlkit_trainers import charts
from tests.running import cli, cli_json

SMALL = ["--arl0", 25, "--trees", 10, "--variables", 3, "--windows", "3,10,17", "--workers", 1]


def test_one_command_does_every_step_and_a_second_reuses_them(tmp_path):
    command = ["chart", "study", "--quick", "-o", tmp_path / "study", *SMALL, "--learner", "lightgbm"]
    names = [row["chart"] for row in cli_json(*command)["charts"]]
    assert names == ["window 3", "window 10", "window 17", "any window", "MEWMA", "T2", "lightgbm"]
    results = tmp_path / "study" / "results"
    arl1 = pl.read_csv(results / "arl1.csv")
    assert len(arl1) == (2 * 8 + 3) * 2 * len(names)
    assert set(arl1["runs"] + arl1["dropped"]) == {10}
    assert arl1.filter(fault="II", size=9, state="zero", chart="window 17")["arl"].item() == 17
    shares = pl.read_csv(results / "choices.csv").filter(pl.col("rows_since_fault") > -40)
    assert (
        shares.group_by("chart", "rows_since_fault").agg(pl.sum("share"))["share"].round(2).unique().item()
        == 1
    )
    assert all(Image.open(results / name).width > 500 for name in ("arl.png", "choices.png"))

    earlier = [tmp_path / "study" / name for name in ("limits", "log.rlkit", "policies/lightgbm")]
    stamps = [path.stat().st_mtime_ns for path in earlier]
    assert "any window" in cli(*command).stdout
    assert stamps == [path.stat().st_mtime_ns for path in earlier]
    assert pl.read_csv(results / "arl1.csv").equals(arl1)
    assert "holds limits for seed 0, not 1" in cli(*command, "--seed", 1, status=1).stderr


def test_each_step_is_a_command(tmp_path):
    limits, log, policy = (tmp_path / name for name in ("limits", "log", "mine"))
    found = cli_json("chart", "calibrate", "-o", limits, *SMALL, "--runs", 30, "--process", "two-mode")
    assert 0.5 < found["window 17"]["limit"] < found["window 3"]["limit"] < 1
    assert cli_json("chart", "log", limits, "-o", log, "--episodes", 16)["episodes"] == 16
    assert "exists" in cli("chart", "log", limits, "-o", log, status=1).stderr
    cli("chart", "train", "lightgbm", log, "-o", policy)
    runs = ["--in-control-runs", 10, "--shifted-runs", 2]
    assert "mine" in cli("chart", "evaluate", limits, policy, "-o", tmp_path / "results", *runs).stdout
    assert (
        "has no policy.json"
        in cli("chart", "evaluate", limits, log, "-o", tmp_path / "more", status=1).stderr
    )


@pytest.mark.parametrize("command", [["study", "--quick"], ["calibrate", "--overwrite"]])
def test_a_folder_of_other_files_is_left_alone(tmp_path, command):
    (tmp_path / "notes.txt").write_text("mine")
    assert "did not write it" in cli("chart", *command, "-o", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("flags", [["--learner", "pg/mlp"], ["--arl0", "nan"], ["--windows", "1"]])
def test_a_wrong_setting_stops_a_study_before_it_starts(tmp_path, flags):
    assert "Error" in cli("chart", "study", "-o", tmp_path / "study", *flags, status=1).stderr
    assert not (tmp_path / "study").exists()


class Warm(charts.Process):
    level = 100

    def rows(self, runs, steps, random, change=None):
        return super().rows(runs, steps, random, change) + self.level


def test_a_process_of_the_users_own_is_never_taken_for_ours(tmp_path, monkeypatch):
    folder, design = tmp_path / "limits", charts.Design(windows=(5,), trees=10)
    settings = {"arl0": 20, "runs": 10, "reference_rows": 50, "design": design, "workers": 1}
    charts.calibrate(folder, process=Warm(variables=2), **settings)
    with pytest.raises(RlkitError, match="your own process Warm"):
        charts.log(folder, tmp_path / "log", episodes=16, workers=1)
    with pytest.raises(RlkitError, match="holds limits for process"):
        charts.calibrate(folder, process=charts.Process(variables=2), **settings)
    with monkeypatch.context() as patch, pytest.raises(RlkitError, match="a Warm that gave other rows"):
        patch.setattr(Warm, "level", 50)
        charts.calibrate(folder, process=Warm(variables=2), **settings)
    limits = charts.calibrate(folder, process=Warm(variables=2), **settings)
    log = charts.log(limits, tmp_path / "log", episodes=16, workers=1)
    assert log[0]["rows"].mean() == pytest.approx(100, abs=3)
