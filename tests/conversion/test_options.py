"""`--dry-run`, `--action-space`, `--encoding` and `--decimal`, and inputs of several files."""

import numpy as np
import pytest

from rlkit_data import convert, load_dataset
from rlkit_schemas import Box, Discrete
from tests.converters.layouts.walks import rows, save, walks
from tests.converters.played import converted, flat, refusal
from tests.episodes import dump, write_pickles
from tests.running import cli

DOSES = "obs,action,reward,done\n" + "".join(f"{n / 7},{50.0 + 10 * n},1,{int(n == 5)}\n" for n in range(6))


def written(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding)
    return path


def test_a_dry_run_shows_each_kind_of_input_and_writes_nothing(tmp_path):
    (source := tmp_path / "in").mkdir()
    columns = flat()
    for name in ("a", "b"):
        np.savez(source / f"{name}.npz", **columns)
    keys = ("observations", "actions", "rewards", "next_observations", "terminals")
    dump(source / "c.pkl", list(zip(*(columns[key] for key in keys), strict=True)))
    before = sorted(tmp_path.rglob("*"))
    shown = cli("convert", source, "-o", tmp_path / "d", "--dry-run").stdout
    assert sorted(tmp_path.rglob("*")) == before and shown == cli("convert", source, "--dry-run").stdout
    first = columns["observations"][0]
    for part in (
        *("npz: 2 files, such as a.npz\n  layout: steps", "pickle: 1 file, such as c.pkl\n  layout: tuples"),
        *("truncations  <- timeouts", "next_states <- slot 3", "lengths 4, 3, 5, 4, 3, 5"),
        *("2 terminated, where 'terminals' is set", "1 truncated, where the next state is not the following"),
        *(f"0      [{first[0]:g} {first[1]:g}", "final  [", "would add 9 episodes (36 steps) from 3 files"),
    ):
        assert part in shown
    messages = cli("convert", source, "-o", tmp_path / "d").stderr.splitlines()
    assert "layout: steps (npz, 2 files); tuples (pickle, 1 file)" in messages
    cli("convert", source, status=2)


def test_a_dry_run_checks_against_the_dataset(tmp_path):
    source = write_pickles(tmp_path / "in", 2)
    convert(source, tmp_path / "d")
    write_pickles(source, 1, first=2)
    write_pickles(source, 1, first=3, shape=(9,))
    shown = cli("convert", source, "-o", tmp_path / "d", "--dry-run", status=3).stdout
    assert "would add 1 episode" in shown and "skipped 2 files" in shown and "rejected 1 input" in shown
    assert load_dataset(tmp_path / "d").revision == 1


def test_whole_numbers_may_be_amounts(tmp_path):
    path = written(tmp_path / "doses.csv", DOSES)
    assert "--action-space continuous" in refusal(path, "--strict")
    assert converted(path, action_space="discrete").schema.action_space == Discrete(101, inferred=True)
    dataset = converted(path, action_space="continuous")
    assert isinstance(dataset.schema.action_space, Box) and dataset[0]["actions"].dtype == float
    path = written(tmp_path / "two.csv", "obs,action_a,action_b\n1.5,1,2\n2.5,3,4\n")
    assert converted(path, action_space="continuous").schema.action_space == Box(inferred=True)


@pytest.mark.parametrize("actions", [[2.0, 0, 1], [[2.0], [0], [1]], np.eye(3)[[2, 0, 1]]])
def test_floats_may_be_choices(tmp_path, actions):
    path = dump(
        tmp_path / "e.pkl", {"obs": np.ones((3, 2)), "actions": np.array(actions), "rewards": np.ones(3)}
    )
    assert isinstance(converted(path).schema.action_space, Box)
    dataset = converted(path, action_space="discrete")
    assert dataset.schema.action_space == Discrete(3, inferred=True) and dataset[0]["actions"].tolist() == [
        2,
        0,
        1,
    ]


def test_a_fraction_is_no_choice_and_other_values_are_for_battles(tmp_path):
    path = dump(tmp_path / "e.pkl", {"obs": np.ones((2, 3)), "actions": np.array([1, 0.5])})
    assert "0.5, which is no choice" in refusal(path, "--action-space", "discrete")
    assert "--action-space doubles changed nothing" in refusal(path, "--action-space", "doubles", status=0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.csv", "obs,action,mode\n1.5,0,運転\n2.5,1,停止\n"),
        ("f.jsonl", '{"obs": 1.5, "action": 0, "mode": "運転"}\n'),
    ],
)
def test_an_encoding_that_cannot_be_told_is_named(tmp_path, name, text):
    path = written(tmp_path / name, text, "shift_jis")
    assert "--encoding" in refusal(path, "--strict")
    assert converted(path, encoding="shift_jis")[0]["mode"][0] == "運転"


def test_a_point_that_may_group_thousands_is_named(tmp_path):
    path = written(tmp_path / "f.csv", "obs;action\n21.500;0\n22.250;1\n")
    assert "--decimal" in refusal(path, "--strict")
    assert [converted(path, decimal=mark)[0]["states"][0] for mark in ("point", "comma")] == [21.5, 21500]


def test_columns_are_matched_by_name_between_files(tmp_path):
    written(
        tmp_path / "in/0.csv", "obs_x,obs_y,action_gas,action_steer,next_obs_y,next_obs_x\n1,2,0.5,3,6,5\n"
    )
    for name, gas in (("1.csv", 1.5), ("2.csv", 1)):
        written(
            tmp_path / "in" / name,
            f"obs_y,obs_x,action_steer,action_gas,next_obs_x,next_obs_y\n2,1,3,{gas},5,6\n",
        )
    found = [
        (e["states"].tolist(), e["actions"].tolist(), e.final_state.tolist())
        for e in converted(tmp_path / "in")
    ]
    assert found == [([[1, 2]], [[gas, 3]], [5, 6]) for gas in (0.5, 1.5, 1)]
    written(tmp_path / "in/3.csv", "obs_x,obs_y,action_gas,action_brake\n1,2,0.5,3\n")
    assert "3.csv: field 'actions' has other feature names" in refusal(tmp_path / "in", status=3)


def test_episode_ids_are_labels(tmp_path):
    path = written(tmp_path / "f.csv", "episode,obs,action\n1.1,1,0\n1.1,2,0\n1.10,3,0\n1.2,4,0\n")
    assert converted(path).episodes.select("metadata_episode", "length").rows() == [
        ("1.1", 2),
        ("1.10", 1),
        ("1.2", 1),
    ]


def test_the_npy_files_of_a_log_are_one_input(tmp_path):
    source = save(tmp_path, "npy", rows(walks(0, [5, 6])))
    for name, column in rows(walks(0, [7])).items():
        np.save(source / f"{name}_b.npy", column)
    np.save(source / "weights.npy", np.ones(3))
    report = convert(source, tmp_path / "d")
    assert (report.files, report.episodes, report.ignored, report.rejected) == (2, 3, ["weights.npy"], [])
    assert convert(sorted(source.glob("run*")), tmp_path / "d").skipped == 1
    np.save(source / "run_1_reward.npy", np.full(11, 2, "f4"))
    assert convert(source, tmp_path / "d", replace=True).removed == 2
    assert load_dataset(tmp_path / "d").episodes["return"].to_list()[1:] == [10, 12]


def test_npy_files_with_other_names_take_map(tmp_path):
    (source := tmp_path / "in").mkdir()
    np.save(source / "x.npy", np.arange(6.0).reshape(3, 2))
    np.save(source / "u.npy", np.arange(3))
    assert "--map KEY=states" in refusal(source)
    assert converted(source, renames={"x": "states", "u": "actions"}).num_steps == 3


def test_a_demonstration_of_unity_is_refused_by_name(tmp_path):
    written(tmp_path / "in/Walk.demo", "\x11\x08\x01\x12\x04Walk\0\0")
    assert "Walk.demo: it is a demonstration of Unity ML-Agents" in refusal(tmp_path / "in")
