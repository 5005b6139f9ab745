"""From a folder of logs to batches."""

import numpy as np
import pytest

from rlkit_converters.showdown import SINGLES, VGC, codec_of, to_episode
from rlkit_data import convert, load_dataset
from tests.converters.showdown import logs
from tests.running import cli


def run_convert(tmp_path, *flags, status=0):
    return cli("convert", tmp_path / "logs", "-o", tmp_path / "out", "--workers", 1, *flags, status=status)


@pytest.fixture
def mixed(tmp_path):
    for number in range(3):
        chat = ["|c|☆Bob|good luck", *logs.singles()["log"]]
        logs.save(tmp_path / "logs" / f"s{number}.json", logs.singles(roomid=f"battle-{number}", log=chat))
    logs.save(tmp_path / "logs" / "v.json", logs.vgc())
    return tmp_path


def test_labels_describe_what_follows_each_decision(full):
    episode = to_episode(logs.record(logs.vgc()), "p1", full)
    assert episode["decision_kinds"].tolist() == [0, 1, 2, 1]
    assert episode["actions"].tolist() == [VGC.encode("team 1425"), 45 * 3 + 4, 2023, 45 * 42 + 6]
    assert episode["rewards"].tolist() == [0, 0, 0, -1] and episode["wins"].tolist() == [-1] * 4
    assert episode["terminations"].tolist() == [False, False, False, True]
    assert episode["move_orders"].tolist() == [64, 31, 64, 41]  # none; p1b p1a p2b; none; p2a p2b p1b
    assert episode["kos"].tolist() == [[0, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    assert episode["switches"].tolist() == [[1, 1, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0]]
    assert episode["action_masks"][0].sum() == 90


@pytest.mark.parametrize(("ending", "winner", "terminated"), [("|tie", "tie", True), ("|", None, False)])
def test_a_tie_terminates_and_a_log_without_a_result_is_truncated(full, ending, winner, terminated):
    episode = to_episode(logs.record(logs.singles(log=[*logs.singles()["log"][:-1], ending])), "p1", full)
    assert (episode.metadata["winner"], episode["terminations"][-1]) == (winner, terminated)
    assert not episode["rewards"].any() and not episode["wins"].any()


def test_a_hidden_choice_is_minus_one(full):
    episode = to_episode(logs.record({"log": logs.singles()["log"]}), "p2", full)
    assert episode["actions"][1] == -1
    assert episode["action_known"].tolist() == [True, False, True, True]
    assert episode["mask_exact"].tolist() == [False, False, True, False]


def test_a_choice_against_the_usual_rules_loosens_the_mask(full):
    log = logs.singles()
    log["inputLog"][6] = ">p1 move earthquake"  # It is held to Stone Edge.
    episode = to_episode(logs.record(log), "p1", full)
    assert episode["action_masks"][-1, episode["actions"][-1]] and not episode["mask_exact"][-1]


def test_an_input_log_that_does_not_fit_is_not_believed(tmp_path):
    log = logs.singles()
    del log["inputLog"][2]
    report = convert(logs.save(tmp_path / "a.json", log), tmp_path / "out", workers=1)
    assert any("inputLog" in note for note in report.notes)
    actions = load_dataset(tmp_path / "out")[0]["actions"]
    assert list(map(SINGLES.decode, actions)) == ["move 2", "switch 2", "move 3 terastallize", "move 3"]


def test_a_mixed_folder_lands_in_one_dataset_for_each_action_space(mixed):
    assert "out-vgc: would add 2 episodes" in run_convert(mixed, "--dry-run").stdout
    assert "out-vgc: revision 1: added 2 episodes" in run_convert(mixed).stdout
    assert (len(load_dataset(mixed / "out")), codec_of(load_dataset(mixed / "out-vgc").schema)) == (6, VGC)
    assert run_convert(mixed).stdout.count("nothing new") == 2


def test_a_dataset_keeps_its_action_space_whatever_is_added(mixed):
    convert(mixed / "logs" / "v.json", mixed / "b.rlkit")
    report = convert(mixed / "logs", mixed / "b.rlkit", workers=1)
    assert (report.revision, list(report.others)) == (None, [str(mixed / "b-singles.rlkit")])
    assert len(load_dataset(mixed / "b-singles.rlkit")) == 6


def test_strict_commits_to_no_dataset_if_a_battle_of_any_is_rejected(mixed):
    logs.save(
        mixed / "logs" / "w.json", logs.vgc(log=[line.replace("70/110", "?") for line in logs.vgc()["log"]])
    )
    assert "w.json" in run_convert(mixed, "--strict", status=1).stderr
    assert not list(mixed.glob("out*/revisions/*"))


def test_a_forced_action_space_rejects_the_battles_that_it_cannot_describe(mixed):
    assert "--format" in run_convert(mixed, "--action-space", "doubles", status=3).stderr
    assert len(load_dataset(mixed / "out")) == 2


@pytest.mark.parametrize("format", ["vgc", "gen9vgctest", "[Gen 9] VGC*"])
def test_format_keeps_one_kind(mixed, format):
    run_convert(mixed, "--format", format)
    dataset = load_dataset(mixed / "out")
    assert dataset.episodes["side"].to_list() == ["p1", "p2"]
    assert codec_of(dataset.schema) is VGC


@pytest.mark.parametrize("flag", ["--features", "--action-space"])
def test_a_wrong_flag_stops_with_its_name(mixed, flag):
    result = run_convert(mixed, flag, "nonsense", status=1)
    assert flag in result.stderr and not (mixed / "out" / "revisions").exists()


def test_padded_episodes_have_the_eight_arrays_and_a_split_keeps_battles_whole(mixed):
    run_convert(mixed, "--format", "singles", "--features", "own.1.hp,foe.1.hp")
    dataset = load_dataset(mixed / "out")
    assert dataset.schema.fields["states"].feature_names == ("own.1.hp", "foe.1.hp")
    (batch,) = dataset.padded_episodes(6)
    shapes = {"states": (2,), "action_masks": (222,), "kos": (4,), "switches": (4,)}
    for name in ("states", "actions", "action_masks", "masks", "wins", "move_orders", "kos", "switches"):
        assert batch[name].shape == (6, 4, *shapes.get(name, ()))
    assert np.take_along_axis(batch["action_masks"], batch["actions"][..., None], 2).all()
    train, valid = dataset.split(0.67, 0.33, seed=0, group_by="battle")
    assert len(valid) == 2 and set(train.episodes["battle"]).isdisjoint(valid.episodes["battle"])


def test_names_and_chat_are_stored_only_when_asked_for(mixed):
    convert(mixed / "logs", mixed / "plain", flags={"format": "singles"}, workers=1)
    metadata = load_dataset(mixed / "plain")[0].metadata
    assert (metadata["rating"], metadata["format"], metadata["battle"]) == (1500, "gen9test", "0")
    assert not any(word in repr(metadata) for word in ("Ann", "Bob", "luck"))
    run_convert(mixed, "--format", "singles", "--keep-names", "--keep-chat")
    metadata = load_dataset(mixed / "out")[0].metadata
    assert (metadata["player"], metadata["opponent"], metadata["chat"]) == (
        "Ann",
        "Bob",
        ["|c|☆Bob|good luck"],
    )
