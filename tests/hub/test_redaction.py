"""No path of the user's machine is published unasked."""

import io
import pickle
import warnings
from collections import OrderedDict

import numpy as np
import polars as pl
import pytest

from rlkit_data import DatasetWriter, compact, convert, gc, load_dataset, publish, set_fields, verify
from rlkit_data.hub.redaction import Redactor
from rlkit_schemas import Discrete, Schema
from tests.episodes import assert_same, assert_same_episodes, make_episode, write, write_pickles
from tests.hub.stand_in import NAME, URL
from tests.running import cli

pytestmark = pytest.mark.filterwarnings("ignore:.*names local paths")


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("/home/ann/runs/bc", "bc"),
        ("/home/ann/runs/bc/", "bc/"),
        ("/Users/Ann Lee/My Runs/bc", "bc"),
        ("/home/ann", "~"),
        ("/home/o'brien/bc", "bc"),
        ("--init /scratch/a --out runs/b", "--init a --out runs/b"),
        ("in /home/ann/, today", "in ~, today"),
        ("~/runs/bc", "bc"),
        ("~ann/bc", "bc"),
        ("../../ann/bc", "bc"),
        (r"C:\Users\ann\runs\bc", "bc"),
        ("D:/ann/bc", "bc"),
        (r"\\server\ann\bc", "bc"),
        ("file:///home/ann/a.pt", "a.pt"),
        ("--init=/scratch/ann/a --data /mnt/ann/b", "--init=a --data b"),
        ("No such file: '/tmp/ann/a.pt'. Use and/or", "No such file: 'a.pt'. Use and/or"),
        ("/data/ann/a.csv: field 'x/y' is empty", "a.csv: field 'x/y' is empty"),
        *(
            (text, text)
            for text in (
                *("day1/episode_3.pt", "logs/home/ann/a.pt", "/robot/joints", "/choose move 1", "3/4", "m/s"),
                *("https://example.org/home/ann/a", "s3://data/logs/a", "ALE/Pong-v5", "a:b/c", "wait.../go"),
            )
        ),
    ],
)
def test_a_path_is_cut_to_its_last_part_and_other_text_is_left(text, cut):
    assert Redactor()(text) == cut == Redactor()(cut)


def test_nested_values_keep_their_types():
    def nested(path):
        arrays = np.array([[path, "x"]], "U20"), np.array([path, 1], object), np.arange(2)
        return {path: [(path, 1), {path}, OrderedDict(a=np.str_(path)), *arrays, None]}

    assert_same(Redactor()(nested("/home/ann/a")), nested("a"))


def collected(path, policy, seed=0):
    """As the first `collect` stored its policy, and as people store theirs."""
    schema = Schema({}, Discrete(4), hints={"map": "/home/ann/maps/m1"})
    with DatasetWriter(path, schema, message=f"{policy} plays maze") as writer:
        writer.add(make_episode(seed), {"env": "maze", "policy": policy, "args": ["/home/ann/a.yaml", 1]})
    return path


def everything_on(hub):
    """As text, with what is compressed decoded."""
    texts = [str(episode.metadata) for episode in load_dataset(URL)]
    for files in hub.repos[NAME].commits.values():
        for path, content in files.items():
            texts.append(str(pl.read_parquet(io.BytesIO(content)).rows() if "parquet" in path else content))
    return " ".join(texts)


@pytest.mark.parametrize("policy", ["/home/ann/runs/bc", "ann/runs/bc/", r"ann\bc"])
def test_paths_stay_here_and_all_else_arrives(hub, tmp_path, policy):
    path = collected(tmp_path / "d", policy)
    with pytest.warns(UserWarning, match="--keep-paths"):
        first = publish(path, NAME)
    set_fields(path, lambda episode: {"rewards": episode["rewards"] + 1}, message="by /home/ann/shape.py")
    assert not [name for name in publish(path, NAME).files if "/states/" in name]
    assert (
        not publish(path, NAME).files
        and "/ann" not in everything_on(hub)
        and "ann/" not in everything_on(hub)
    )
    assert not [name for name in first.files if "/_metadata/" in name and (path / name).exists()]
    for revision in (1, 2):
        (ours,), (theirs,) = load_dataset(path, revision), load_dataset(URL, revision)
        assert_same(dict(theirs), dict(ours))
        assert theirs.metadata == {"env": "maze", "policy": "bc", "args": ["a.yaml", 1]}
        assert ours.metadata["policy"] == policy and theirs.episode_id == ours.episode_id
    assert "bc plays maze" in cli("log", URL).stdout and not verify(URL).damage


def test_the_reasons_for_rejecting_inputs_are_cut_too(hub, tmp_path):
    logs = write_pickles(tmp_path / "logs", 3)
    (logs / "episode_000000.pt").write_bytes(pickle.dumps({"/home/ann/key": 1}))
    convert(logs, tmp_path / "d")
    assert b"/home/ann" in (tmp_path / "d/revisions/000001.json").read_bytes()
    publish(tmp_path / "d", NAME)
    assert b"/home/ann" not in hub.repos[NAME].files["revisions/000001.json"]


def test_a_copy_that_has_the_paths_is_continued_without_and_can_be_cleared_of_them(hub, tmp_path):
    path = collected(tmp_path / "d", "/home/ann/bc")
    with warnings.catch_warnings(action="error", category=UserWarning):
        cli("publish", path, NAME, "--keep-paths")
    assert_same_episodes(load_dataset(URL), load_dataset(path))
    publish(collected(path, "/home/ann/iql", 1), NAME)
    assert [episode.metadata["policy"] for episode in load_dataset(URL)] == ["bc", "iql"]
    assert load_dataset(URL, 1)[0].metadata["policy"] == "/home/ann/bc"
    publish(path, NAME, replace=True)
    assert load_dataset(URL, 1)[0].metadata["policy"] == "bc" and not verify(URL).damage
    assert not [name for name in hub.repos[NAME].files if "/_metadata/" in name and (path / name).exists()]


def test_a_copy_without_the_paths_is_an_ordinary_dataset(tmp_path):
    publish(collected(tmp_path / "d", "/home/ann/bc"), copy := tmp_path / "copy")
    assert not publish(copy, copy).files
    write(copy, [make_episode(1)]), gc(copy, keep=1)
    assert load_dataset(copy)[0].metadata["policy"] == "bc" and not verify(copy).damage
    compact(copy), gc(copy, keep=1)
    assert_same(dict(load_dataset(copy)[0]), dict(load_dataset(tmp_path / "d")[0]))
