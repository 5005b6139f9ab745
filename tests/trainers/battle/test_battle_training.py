import json

import numpy as np
import pytest

from rlkit_converters.showdown import DOUBLES, BattleRecord, Embedder, to_episode
from rlkit_data import DatasetWriter, RlkitError, convert, load_dataset
from rlkit_trainers import evaluate, fit
from rlkit_trainers.batches.sampling import scan, to_tensors
from rlkit_trainers.battle import analyze, load_battle_model
from rlkit_trainers.battle.algorithm import Battle, BattleConfig
from rlkit_trainers.battle.analysis import top_k_hits
from tests.converters.showdown import logs
from tests.running import cli, cli_json, python


class Indifferent:
    def probabilities(self, states, action_masks):
        return np.ones(action_masks.shape)


def dataset_of(folder, log, **flags):
    for number in range(4):
        logs.save(folder / "logs" / f"{number}.json", log | {"roomid": f"battle-{number}"})
    convert(folder / "logs", folder / "data", flags=flags, workers=1)
    return load_dataset(folder / "data")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    dataset = dataset_of(folder, logs.vgc())
    fit("battle", dataset, folder / "run", epochs=80, learning_rate=0.01, dropout=0, validation=0.25)
    return folder / "run", dataset


def test_every_head_learns_a_battle_that_it_has_seen(trained):
    run, dataset = trained
    report = evaluate(run, dataset=dataset)
    assert (report["split"], report["episodes"]) == ("validation", 2)
    by_decision = report["by_decision"]
    assert by_decision["move"]["top_1"] == by_decision["switch"]["top_1"] == 1
    # The two sides pick differently from equal teams, and blends of the two picks can outrank one of them.
    assert by_decision["teampreview"]["top_3"] >= 0.5
    assert report["move_orders"]["accuracy"] == 1
    assert report["wins"]["brier"] < report["wins"]["baseline_brier"]  # The battle is even until the forfeit.
    for name in ("kos", "switches"):
        assert report[name]["brier"] < 0.75 * report[name]["baseline_brier"]
    assert report["by_decision"]["teampreview"]["random_top_3"] == pytest.approx(3 / 90)
    assert set(report["by_action"]) == {"team", "move", "switch", "gimmick"}


def test_a_battle_policy_with_history_reads_the_state_before(trained, tmp_path):
    run = fit("battle", trained[1], tmp_path, epochs=2, history=1)
    model, states = load_battle_model(run), trained[1][0]["states"]
    np.testing.assert_array_equal(model.probabilities(states), model.probabilities(states, None, states))
    assert not np.allclose(model.scores(states), model.scores(states, None, states[::-1]))
    assert evaluate(run, dataset=trained[1])["by_decision"]["move"]["steps"] > 0


def test_analyze_prints_tables_or_json(trained):
    text = cli("analyze", trained[0]).stdout
    assert "teampreview" in text and "baseline" in text
    assert cli_json("analyze", trained[0], trained[1].url)["wins_by_stage"]["late"]["baseline_brier"] == 0.25


def test_the_example_trains_and_reports(trained, tmp_path):
    output = python("examples/train_battle.py", trained[1].url, tmp_path / "run", "--quick")
    assert "top-1" in output and "Brier" in output


def test_any_model_can_be_analyzed(trained, tmp_path):
    report = analyze(Indifferent(), trained[1])
    assert (
        report["actions"]["top_5"] == report["actions"]["random_top_5"] < report["actions"]["commonest_top_5"]
    )
    assert report["wins"]["brier"] is None
    fit("bc", trained[1], tmp_path / "bc", epochs=1, hidden=4)
    assert evaluate(tmp_path / "bc", dataset=trained[1])["by_decision"]["move"]["steps"] == 4


def test_top_k_counts_only_legal_rivals_and_shares_ties():
    scores = np.array([[9, 5, 4, 4, 4, 1]] * 2)
    masks = np.array([[False, True, True, True, True, True]] * 2)
    np.testing.assert_allclose(top_k_hits(scores, masks, np.array([1, 3])), [[1, 1, 1], [0, 2 / 3, 1]])


def test_hidden_choices_and_unknown_outcomes_stay_out_of_the_losses(tmp_path):
    dataset = dataset_of(tmp_path, {"log": logs.singles()["log"][:-1]}, features="simple")
    algorithm = Battle(BattleConfig(), dataset.schema).eval()
    (batch,) = (to_tensors(batch, algorithm.device) for batch in scan(dataset, list(dataset[0])))
    totals = algorithm._totals(batch)
    assert (totals["policy_loss"][1], totals["win_loss"][1]) == (dataset.num_steps - 4, 0)
    assert analyze(Indifferent(), dataset)["actions"]["steps"] == dataset.num_steps - 4


def test_the_large_doubles_space_and_a_few_features_train_too(tmp_path):
    dataset = dataset_of(tmp_path, logs.vgc(), **{"action-space": "doubles", "features": "own.1.hp"})
    fit("battle", dataset, tmp_path / "run", epochs=1)
    episode = to_episode(BattleRecord.from_lines(logs.vgc()["log"]), "p1", Embedder("own.1.hp"), DOUBLES)
    actions = load_battle_model(tmp_path / "run").act(episode["states"], episode["action_masks"])
    assert episode["action_masks"][np.arange(4), actions].all()


def test_unsuitable_datasets_are_refused_with_the_cause(trained, tmp_path):
    with DatasetWriter(tmp_path / "plain") as writer:
        writer.add({"states": np.zeros((3, 2), np.float32), "actions": np.arange(3)})
    with pytest.raises(RlkitError, match="Pokemon battles"):
        fit("battle", tmp_path / "plain", tmp_path / "a")
    narrow = dataset_of(tmp_path, logs.vgc(), features="own.1.hp")
    with pytest.raises(RlkitError, match=r"decision\.teampreview"):
        fit("battle", narrow, tmp_path / "b")
    with pytest.raises(RlkitError, match="other features"):
        evaluate(trained[0], dataset=narrow)


def test_a_trained_policy_plays_in_the_simulator_without_an_invalid_choice(trained, simulator):
    result = json.loads(python("examples/play_battles.py", trained[0], "--quick"))
    assert (result["battles"], result["invalid_choices"]) == (3, 0)
