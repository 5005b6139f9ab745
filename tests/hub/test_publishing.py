"""The real clients, against a stand-in for the hub on loopback."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from rlkit_data import (
    DatasetWriter,
    compact,
    convert,
    gc,
    load_dataset,
    publish,
    set_fields,
    verify,
)
from rlkit_data.errors import DatasetNotFoundError
from rlkit_data.hub import targets
from rlkit_schemas import Discrete, FieldSpec, Schema
from tests.episodes import (
    assert_same_episodes,
    flip_byte,
    make_episode,
    teacher_episode,
    write,
    write_pickles,
)
from tests.hub import stand_in
from tests.hub.stand_in import NAME, URL
from tests.running import cli, cli_json, python

WITH_DATASETS = f"""
import datasets, json, sys
{stand_in.NO_OTHER_HOSTS}
def rows(table, **options):
    return datasets.load_dataset("{NAME}", table, split="train", **options).to_dict()
print(json.dumps([rows("steps"), rows("episodes"), rows("steps", revision=sys.argv[1])]))
"""


def test_publishing_and_reading_work_in_a_process_that_has_imported_nothing(hub, walks):
    python("-m", "rlkit_data", "publish", walks, NAME)
    assert json.loads(python("-m", "rlkit_data", "info", URL, "--json"))["episodes"] == 3


def test_a_published_dataset_opens_whole_and_pinned(hub, tmp_path):
    path = tmp_path / "teacher.rlkit"
    convert(write_pickles(tmp_path / "secret-folder", 3, teacher_episode), path)
    write(path, [teacher_episode(7)], message="by hand")
    cli("publish", path, NAME, "--license", "cc-by-4.0")
    assert hub.calls.count("commit") == 1
    assert_same_episodes(load_dataset(URL), load_dataset(path))
    assert [len(load_dataset(URL, revision=n)) for n in (1, 2)] == [3, 4]
    assert sum(len(batch["step"]) for batch in load_dataset(URL).transitions(keep="all")) == 24
    assert cli_json("info", URL) == cli_json("info", path) and not verify(URL).damage
    card = hub.repos[NAME].files["README.md"].decode()
    assert yaml.safe_load(card.split("---")[1])["license"] == "cc-by-4.0"
    assert URL in card and "| steps | 24 |" in card and r"float32 \[T, 9, 17, 17\]" in card
    assert tmp_path.name not in card and stand_in.TOKEN not in card


def test_plain_datasets_reads_the_tables_pinned_too(hub, walks):
    first = publish(walks, NAME).commit
    dataset = write(walks, [make_episode(3, 2)])
    publish(walks, NAME)
    steps, episodes, earlier = json.loads(python("-c", WITH_DATASETS, first))
    assert steps["episode"] == [0] * 5 + [1] * 5 + [2] * 5 + [3] * 2
    assert np.array_equal(np.float32(steps["states"]), dataset.column("states"))
    assert episodes["length"] == [5, 5, 5, 2] and len(earlier["episode"]) == 15
    assert len(load_dataset(f"{URL}@{first}")) == 3


def test_publishing_again_sends_only_what_is_new(hub, walks):
    first = publish(walks, NAME)
    assert "already holds" in cli("publish", walks, NAME).stdout and hub.calls.count("commit") == 1
    write(walks, [make_episode(3)])
    hub.received.clear()
    second = publish(walks, NAME)
    assert set(hub.received) == set(second.files)
    assert set(first.files) & set(second.files) == {"README.md", "packs/catalog.json"}
    set_fields(walks, lambda episode: {"rewards": episode["rewards"] + 1})
    assert not [path for path in publish(walks, NAME).files if "/states/" in path]
    assert len([path for path in hub.repos[NAME].files if path.startswith("tables/")]) == 3
    assert_same_episodes(load_dataset(URL), load_dataset(walks))


def test_revisions_that_expire_here_stay_on_the_hub(hub, walks):
    publish(walks, NAME)
    write(walks, [make_episode(3)]), compact(walks), gc(walks, keep=1)
    publish(walks, NAME)
    assert [len(load_dataset(URL, revision=n)) for n in (1, 3)] == [3, 4] and not verify(URL).damage


@pytest.mark.parametrize("route", ["upload", "commit"])
@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (lambda: stand_in.refuse(401), "HF_TOKEN"),
        (lambda: stand_in.refuse(429), "Wait five minutes"),
        (lambda: stand_in.refuse(403, message="Private repository storage limit reached"), "no space left"),
        (stand_in.drop_connection, "run again"),
    ],
    ids=["token", "rate", "quota", "connection"],
)
def test_a_fault_leaves_the_copy_whole_and_says_what_to_do(hub, walks, route, fault, advice):
    before = publish(walks, NAME).commit
    write(walks, [make_episode(3)])
    hub.faults[route] = fault
    assert advice in cli("publish", walks, NAME, status=1).stderr
    assert hub.repos[NAME].head == before
    hub.faults.clear()
    assert publish(walks, NAME).revision == 2 and not verify(URL).damage


def test_a_bad_token_creates_nothing(hub, walks, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    said = cli("publish", walks, NAME, status=1).stderr
    assert "did not accept the token" in said and "hf_wrong" not in said and not hub.repos


def test_of_two_racing_publishers_one_is_told(hub, walks, tmp_path):
    publish(walks, NAME)
    rival = shutil.copytree(walks, tmp_path / "rival")
    write(walks, [make_episode(3)]), write(rival, [make_episode(4)])

    def overtake():
        hub.faults.clear()
        publish(rival, NAME)

    hub.faults["commit"] = overtake
    assert "someone else published" in cli("publish", walks, NAME, status=1).stderr
    assert "--replace" in cli("publish", walks, NAME, status=1).stderr
    assert_same_episodes(load_dataset(URL), load_dataset(rival))
    cli("publish", walks, NAME, "--replace")
    assert_same_episodes(load_dataset(URL), load_dataset(walks))
    folders = {path.split("/")[1] for path in hub.repos[NAME].files if path.startswith("segments/")}
    assert folders == {folder.name for folder in Path(walks, "segments").iterdir()}


def test_private_is_kept_to(hub, walks, monkeypatch):
    publish(walks, NAME, private=True), publish(walks, "lab/open")
    assert hub.repos[NAME].private
    assert "is public" in cli("publish", walks, "lab/open", "--private", status=1).stderr
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(DatasetNotFoundError, match="HF_TOKEN"):
        load_dataset(URL)
    assert len(load_dataset(URL, storage_options={"token": stand_in.TOKEN})) == 3


def test_a_dry_run_needs_no_token_and_changes_nothing(hub, walks, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert "## Schema" in cli("publish", walks, NAME, "--dry-run").stdout
    assert not hub.repos and hub.calls == ["info"]
    hub.faults["info"] = stand_in.drop_connection
    with pytest.warns(UserWarning, match="every file as new"):
        assert "revisions/000001.json" in publish(walks, NAME, dry_run=True).files


def test_the_card_keeps_what_people_wrote_and_shows_names_as_text(hub, tmp_path):
    names = ("<img src=x>", "a|b", "[c](http://d)")
    with DatasetWriter(
        tmp_path / "d", Schema({"states": FieldSpec("float32", (3,), feature_names=names)}, Discrete(9))
    ) as writer:
        writer.add(make_episode())
    card = publish(tmp_path / "d", NAME, license="mit").card
    assert r"&lt;img src=x&gt;, a\|b, \[c\](http\://d)" in card
    edited = (
        card.replace("Logged episodes", "Our walks").replace("tags:", "language: en\ntags:") + "Thanks.\n"
    )
    hub.repos[NAME].add(hub.repos[NAME].files | {"README.md": edited.encode()})
    write(tmp_path / "d", [make_episode(1)])
    card = publish(tmp_path / "d", NAME).card
    assert all(
        card.count(text) == 1
        for text in ("Our walks", "language: en", "license: mit", "Thanks.", "## Schema")
    )
    assert "revision=2" in card


def test_what_cannot_be_published_is_refused_with_its_cause(hub, walks, monkeypatch):
    assert "OWNER/NAME" in cli("publish", walks, "walks", status=1).stderr
    assert "known ids" in cli("publish", walks, NAME, "--license", "mine", status=1).stderr
    with monkeypatch.context() as patch:
        patch.setattr(targets, "MOST_FILES", 5)
        assert "compact" in cli("publish", walks, NAME, status=1).stderr
    publish(walks, "lab/whole")
    assert "can only be read" in cli("compact", "hf://datasets/lab/whole", status=1).stderr
    flip_byte(next(Path(walks).glob("segments/*/states/c.*")))
    assert "is damaged" in cli("publish", walks, NAME, status=1).stderr
    assert len(hub.repos[NAME].commits) == 1


def test_a_store_gets_new_revisions_and_never_loses_its_own(walks, tmp_path):
    url = f"memory://{tmp_path.name}/walks"
    first = publish(walks, url, license="cc-by-4.0")
    write(walks, [make_episode(3)])
    second = publish(walks, url)
    assert set(first.files) & set(second.files) == {"README.md"} and "cc-by-4.0" in second.card
    assert_same_episodes(load_dataset(url), load_dataset(walks))
    assert not verify(url).damage and not publish(url, url).files
    write(url, [make_episode(4)])
    for flags, cause in (
        ([], "does not continue"),
        (["--replace"], "lose data"),
        (["--private"], "Leave out"),
    ):
        assert cause in cli("publish", walks, url, *flags, status=1).stderr
    assert "other files" in cli("publish", walks, tmp_path, status=1).stderr
