import pytest

from tests.episodes import make_episode, write
from tests.running import cli, cli_json, python

HEAVY = "{'torch', 'd3rlpy', 'datasets', 'numpy', 'numba', 'polars', 'zarr'}"


def imported_by(*arguments):
    program = f"import sys, rlkit_data.cli as c; c.main({list(map(str, arguments))}, standalone_mode=False)"
    return python("-c", f"{program}; print(sorted({HEAVY} & sys.modules.keys()))").splitlines()[-1]


def test_help_and_info_import_nothing_heavy(tmp_path):
    write(tmp_path, [make_episode()])
    assert (imported_by("--help"), imported_by("info", tmp_path)) == ("[]", "['numpy']")


def test_info(tmp_path):
    episodes = [make_episode(0, 5), make_episode(1, 7, terminated=False)]
    write(tmp_path, episodes)
    info = cli_json("info", tmp_path)
    assert [info[key] for key in ("episodes", "steps", "terminated", "truncated", "revision")] == [
        2,
        12,
        1,
        1,
        1,
    ]
    assert info["reward_sum"] == pytest.approx(sum(episode["rewards"].sum() for episode in episodes))
    assert info["bytes"] == sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert info["format_version"] == 1 and info["fields"]["states"]["shape"] == [3]
    assert "float32 [T, 3]" in cli("info", tmp_path).stdout


@pytest.mark.parametrize("command", ["info", "check", "log", "verify", "compact", "gc"])
def test_a_path_that_is_no_dataset_gets_one_line(tmp_path, command):
    (tmp_path / "file").touch()
    for path in (tmp_path / "missing", tmp_path / "file", tmp_path):
        (line,) = cli(command, path, status=1).stderr.splitlines()
        assert f"{path} is not a dataset" in line
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_convert_explains_sources_and_outputs_that_cannot_be_used(tmp_path):
    write(tmp_path / "d", [make_episode()])
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    for source, output, cause in [
        ("missing", "o", "does not exist"),
        ("empty", "o", "no episode"),
        ("d", "o", "already a dataset"),
        ("empty", "file", "cannot be written"),
        ("empty", "", "holds other files"),
    ]:
        assert cause in cli("convert", tmp_path / source, "-o", tmp_path / output, status=1).stderr
    assert not (tmp_path / "o").exists()
