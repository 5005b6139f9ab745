import numpy as np
import pytest

from rlkit_data import RlkitError, compact, convert, diff, load_dataset, merge, set_fields, verify
from rlkit_data.dataset import merging
from rlkit_schemas import Discrete, Schema
from tests.episodes import assert_same_episodes, dump, make_episode, teacher_episode, write, write_pickles
from tests.running import cli, cli_json


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def identities(*datasets):
    return [row for one in datasets for row in one.episodes.select("episode_id", "content_hash").rows()]


def test_merged_episodes_are_the_same_episodes(tmp_path):
    convert(write_pickles(tmp_path / "pickles", 3, teacher_episode), "a", workers=1)
    last = teacher_episode(9)
    a, b = (
        load_dataset("a"),
        write("b", [last | {"states": last["states"][[*range(6), 0]], "extra": np.ones(6)}]),
    )
    assert cli("merge", "a", "b", "-o", "both").stdout == "both: revision 1, 4 episodes added\n"
    both = load_dataset("both")
    assert_same_episodes(both, [*a, *b])
    assert identities(both) == identities(a, b) and not verify("both").damage
    assert both.schema.name == "bomberman" and both.schema.fields["extra"].optional
    convert("pickles", "both", workers=1)
    assert load_dataset("both").revision == 1  # It knows those files.


def test_an_episode_lands_once_and_copies_only_if_wanted():
    a, twin = write("a", map(make_episode, [0, 1, 2, 2])), write("twin", map(make_episode, [2, 3]))
    assert merge([a[:2], a[1:]], "out") == merging.Merged(1, added=4, present=1, copies=0)
    assert cli("merge", "a", "-o", "out").stdout == "out: nothing to add\n"
    assert "Kept 1 episode whose content" in cli("merge", "a", "twin", "-o", "out").stderr
    assert identities(load_dataset("out")) == identities(a, twin)
    assert cli_json("merge", "a", "twin", "-o", "few", "--distinct")["added"] == 5


def test_files_of_the_same_name_are_not_taken_for_one(tmp_path):
    for seed, name in enumerate("ab"):
        convert(dump(tmp_path / f"{name}-pickles" / "run.pt", make_episode(seed)).parent, name, workers=1)
    merge(["a", "b"], "both")
    convert(dump(tmp_path / "a-pickles" / "run.pt", make_episode(7)).parent, "both", replace=True, workers=1)
    assert (
        identities(load_dataset("b"))[0] in identities(load_dataset("both"))
        and len(load_dataset("both")) == 2
    )


@pytest.mark.parametrize(
    ("episode", "schema", "cause"),
    [
        (
            make_episode(shape=(4,)),
            None,
            "field 'states' is float32 [T, 4], but the dataset has float32 [T, 3]",
        ),
        (make_episode(actions=np.ones(5)), None, "field 'actions' is float64"),
        (make_episode(), Schema({}, Discrete(9)), "its actions (discrete, 0 to 8) do not fit"),
    ],
)
def test_clashing_schemas_are_refused_before_anything_is_written(episode, schema, cause, tmp_path):
    write("a", [make_episode()], schema=Schema({}, Discrete(4)))
    write("b", [episode], schema=schema)
    error = cli("merge", "a", "b", "-o", "out", "--cast", status=1).stderr
    assert cause in error and "b does not fit" in error and not (tmp_path / "out").exists()


def test_dtypes_are_cast_on_request_and_only_without_loss():
    wide = write("wide", [make_episode(0) | {"states": np.random.default_rng(0).random((6, 3))}])
    narrow = write(
        "narrow", [make_episode(1, rewards=np.full(5, 0.1, np.float32), states=np.ones((6, 3), "f"))]
    )
    assert "Pass --cast" in cli("merge", "wide", "narrow", "-o", "out", status=1).stderr
    assert "widest dtypes first" in cli("merge", "narrow", "wide", "-o", "out", "--cast", status=1).stderr
    write("other", [make_episode(1, rewards=np.ones(5, "f"), states=np.ones((6, 9), "f"))])
    assert "Keep them apart" in cli("merge", "wide", "other", "-o", "out", status=1).stderr
    assert merge([wide, narrow], "out", cast=True).revision == 1
    cast = load_dataset("out")[1]
    assert (
        cast["rewards"].tolist() == narrow[0]["rewards"].tolist() and cast.episode_id == narrow[0].episode_id
    )
    assert cast["rewards"].dtype == cast["states"].dtype == cast.final_state.dtype == np.float64
    assert merge([narrow], "out", cast=True).present == 1


def test_two_versions_of_an_episode_are_refused():
    before = write("a", [make_episode()])
    set_fields("a", lambda episode: {"rewards": -episode["rewards"]})
    with pytest.raises(RlkitError, match="with other content"):
        merge([before, "a"], "out")
    with pytest.raises(RlkitError, match="no episodes"):
        merge([before[:0]], "out")


def test_a_racing_merge_adds_no_episode_twice(monkeypatch):
    a, records = write("a", [make_episode()]), merging._records

    def overtaken(*arguments):
        monkeypatch.setattr(merging, "_records", records)
        merge([a], "out")
        return records(*arguments)

    monkeypatch.setattr(merging, "_records", overtaken)
    with pytest.raises(RlkitError, match="another writer"):
        merge([a], "out")
    assert len(load_dataset("out")) == 1


def test_diff_tells_what_each_revision_did():
    write("a", [make_episode(0, rewards=np.zeros(5)), make_episode(1, rewards=np.ones(5))])
    assert "none before it" in cli("diff", "a", status=1).stderr
    write("a", [make_episode(2, rewards=np.ones(5))])
    assert cli_json("diff", "a")["added"] == [2]
    compact("a")
    assert cli("diff", "a").stdout.endswith("no difference\n")
    set_fields("a", lambda episode: {"rewards": 2 * episode["rewards"]})
    assert cli("diff", "a", "--from", 1).stdout.splitlines() == [
        "a, revision 1 -> a, revision 4",
        "  episodes     2 -> 3",
        "  steps        10 -> 15",
        "  terminated   2 -> 3",
        "  mean return  2.5 -> 6.66667",
        "added 1 episode: 2",
        "changed 1 episode: 1",
        "  rewards in 1",
        "1 episode unchanged",
    ]
    set_fields("a", lambda episode: {"bonus": np.ones(5)})
    found = cli_json("diff", "a")
    assert found["schema"] == {"field 'bonus'": [None, "float64 [T]"]} and found["changed_fields"] == {
        "bonus": 3
    }
    assert cli_json("diff", "a", "--from", 3, "--to", 1)["removed"] == [2]


def test_diff_pairs_strangers_by_content_and_replaced_files_by_name(tmp_path):
    a, b = write("a", map(make_episode, [0, 1, 1, 2])), write("b", map(make_episode, [2, 1, 0, 5]))
    found = diff(a, b)
    assert (found.added, found.removed, found.unchanged, found.reordered) == ([3], [2], 3, True)
    assert not diff(a, a) and diff(a, a[::-1]).reordered
    convert(write_pickles(tmp_path / "pickles", 2), "c", workers=1)
    dump(tmp_path / "pickles" / "episode_000001.pt", make_episode(1, terminated=False))
    convert("pickles", "c", replace=True, workers=1)
    found = diff(load_dataset("c", 1), load_dataset("c"))
    assert (found.changed, found.changed_fields) == ([(1, 1)], {"terminations": 1, "truncations": 1})
