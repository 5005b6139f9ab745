import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from rlkit_converters.showdown import DOUBLES, SINGLES, BattleRecord, Embedder, to_episode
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
    assert report["actions"]["top_1"] == 0 < report["actions"]["random_top_1"]
    assert report["actions"]["random_top_5"] < report["actions"]["commonest_top_5"]
    assert report["wins"]["brier"] is None
    fit("bc", trained[1], tmp_path / "bc", epochs=1, hidden=4)
    assert evaluate(tmp_path / "bc", dataset=trained[1])["by_decision"]["move"]["steps"] == 4


def test_top_k_counts_only_legal_rivals_and_no_tie_as_a_hit():
    scores = np.array([[9, 5, 4, 4, 4, 1]] * 2 + [[9, 5, 5, 4, 4, 1]])
    masks = np.array([[False, True, True, True, True, True]] * 3)
    assert top_k_hits(scores, masks, np.array([1, 3, 1])).tolist() == [[1, 1, 1], [0, 0, 1], [0, 1, 1]]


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


def test_train_evaluate_and_analyze_give_one_accuracy_beside_one_baseline(tmp_path):
    """Without hindsight the unseen moves tie, and the first of them is always the label."""
    dataset = dataset_of(tmp_path, {"log": logs.singles()["log"]}, **{"no-hindsight": True})
    printed = cli("train", "battle", dataset.url, "-o", tmp_path / "run", "--epochs", 30).stdout
    evaluated = cli_json("evaluate", tmp_path / "run", "--dataset", dataset.url)
    analyzed = cli_json("analyze", tmp_path / "run")["actions"]
    for label, key in (("accuracy", "top_1"), ("commonest action accuracy", "commonest_top_1")):
        assert evaluated[label.replace(" ", "_")] == pytest.approx(analyzed[key])
        assert float(re.search(rf"^{label} +(\S+)", printed, re.M)[1]) == pytest.approx(
            analyzed[key], abs=1e-3
        )
    assert analyzed["top_1"] < 0.5 < analyzed["commonest_top_1"]


def duel(rng):
    """One turn, in which the player mostly uses the move that does nothing."""
    move = "Surf" if rng.random() < 0.25 else "Splash"
    won = rng.random() < (0.9 if move == "Surf" else 0.2)
    events = f"|move|p1a: Mew|{move}|p2a: Eevee\n|faint|{'p2a: Eevee' if won else 'p1a: Mew'}"
    leads = [
        "|start",
        "|switch|p1a: Mew|Mew, L50|175/175",
        "|switch|p2a: Eevee|Eevee, L50|100/100",
        "|turn|1",
    ]
    lines = [
        *logs.header(),
        *leads,
        *logs.lines(events),
        "|turn|2",
        "|upkeep",
        f"|win|{'Ann' if won else 'Bob'}",
    ]
    return BattleRecord.from_lines(
        lines, {"p1": [logs.pokemon("Mew", "splash surf")]}, battle=str(rng.random())
    )


def test_on_explored_battles_the_policy_leaves_the_commonest_choice_for_a_better_one(tmp_path):
    rng, embedder = np.random.default_rng(0), Embedder("*.1.hp,own.1.move.?.power")
    episodes = [to_episode(duel(rng), "p1", embedder) for _ in range(150)]
    with DatasetWriter(tmp_path / "data") as writer:
        for episode in episodes:
            writer.add(replace(episode, metadata={**episode.metadata, "explore": "epsilon-greedy"}))

    def choice(name, **settings):
        model = load_battle_model(fit("battle", tmp_path / "data", tmp_path / name, updates=80, **settings))
        return SINGLES.decode(model.act(episodes[0]["states"][:1], episodes[0]["action_masks"][:1])[0])

    assert choice("clone", advantage_weight=0) == "move 1"
    assert choice("improved", init=tmp_path / "clone").startswith("move 2")
    assert choice("again", init=tmp_path / "improved", advantage_weight=0) == "move 1"


def test_the_network_tells_who_beats_whom(tmp_path):
    dataset = dataset_of(tmp_path, logs.singles(), features="own.2.vs.1.type_matchup,foe.1.vs.2.type_matchup")
    scores = (
        Battle(BattleConfig(), dataset.schema).eval().decide(torch.tensor([[4.0, 1.0], [1.0, 4.0]]), None)
    )
    switch = SINGLES.encode("switch 2")
    assert abs(scores[0, switch] - scores[0, switch + 1] - scores[1, switch] + scores[1, switch + 1]) > 1e-5


def test_the_win_head_cannot_tell_a_pokemon_that_never_shows_from_a_healthy_one(trained):
    model, states = load_battle_model(trained[0]), trained[1][0]["states"]
    unseen, names = states.copy(), trained[1].schema.fields["states"].feature_names
    unseen[:2, [names.index("own.4.hp"), names.index("own.4.fainted")]] = -1
    np.testing.assert_array_equal(model.forecast(unseen)["wins"], model.forecast(states)["wins"])
