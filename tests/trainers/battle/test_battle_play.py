"""Against poke-env's players, on a real Showdown server."""

import asyncio
import json

import numpy as np
import psutil
import pytest
from poke_env.battle import Battle
from poke_env.player import RandomPlayer

from rlkit_converters.showdown.play import PolicyPlayer, local_server
from rlkit_converters.showdown.play.arena import Arena
from rlkit_data import RlkitError, load_dataset
from rlkit_trainers import collect, evaluate, fit
from rlkit_trainers.battle import load_battle_model
from tests.running import ROOT, cli, cli_json, python

FROZEN = ROOT / "tests/trainers/runs/frozen/v1/battle"
SET = "{0} @ {1}\nAbility: {2}\nLevel: 50\nEVs: 4 HP\n- Protect\n- Facade\n- Tera Blast\n"
TEAM = [
    ("Pikachu", "Light Ball", "Static"),
    ("Garchomp", "Life Orb", "Rough Skin"),
    ("Blissey", "Leftovers", "Natural Cure"),
    ("Gyarados", "Sitrus Berry", "Moxie"),
    ("Arcanine", "Charcoal", "Justified"),
    ("Amoonguss", "Black Sludge", "Regenerator"),
]


class Recording:
    """A model that keeps the history of each battle whole."""

    def __init__(self, model):
        self.schema, self.act, self.seen = model.schema, model.act, []

    def new_history(self):
        self.seen.append(steps := Steps())
        return steps


class Steps(list):
    def add(self, state, action, reward):
        self.append((state, action))


def collect_and_train(folder, format):
    collect(folder / "data", env="showdown", format=format, opponent="self", episodes=7)
    return fit("battle", folder / "data", folder / "run", epochs=2), load_dataset(folder / "data")


@pytest.fixture(scope="module")
def singles(simulator, tmp_path_factory):
    return collect_and_train(tmp_path_factory.mktemp("singles"), "gen9randombattle")


@pytest.fixture(scope="module")
def doubles(simulator, tmp_path_factory):
    return collect_and_train(tmp_path_factory.mktemp("doubles"), "doubles")


@pytest.fixture(params=["singles", "doubles"])
def trained(request):
    return request.getfixturevalue(request.param)


def test_collected_battles_have_every_choice_and_train_a_critic(trained):
    run, dataset = trained
    table = dataset.episodes
    assert (len(dataset), table["battle"].n_unique(), set(table["side"])) == (7, 4, {"p1", "p2"})
    assert set(table.select("policy", "against", "epsilon").rows()) == {("heuristics", "self", 0.2)}
    assert dataset.column("action_known").all() and table["terminated"].all()
    assert run.description["config"]["advantage_weight"] > 0


def test_a_run_plays_with_the_features_of_its_logs_and_no_invalid_choice(trained):
    model = Recording(load_battle_model(trained[0]))
    arena = Arena(model, "max-power")
    episodes = [game.episodes(model.schema, both=False)[0] for game in arena.play(4, seed=1)]
    assert {episode.metadata["side"] for episode in episodes} == {"p1", "p2"}
    assert arena.refusals["invalid_choices"] == 0
    for steps in model.seen:
        states, actions = map(np.array, zip(*steps, strict=True))
        (logged,) = (episode for episode in episodes if np.allclose(episode["states"][0], states[0]))
        np.testing.assert_allclose(logged["states"], states, atol=1e-5)
        np.testing.assert_array_equal(logged["actions"], actions)


def test_a_format_that_the_run_cannot_play_is_refused(doubles):
    with pytest.raises(RlkitError, match="gen9randombattle is singles"):
        evaluate(doubles[0], env="showdown", format="gen9randombattle")


def test_the_loop_goes_round_from_the_command_line(singles, tmp_path):
    run, flags = singles[0], ["--env", "showdown", "--episodes", 3, "--opponent", "random"]
    result = cli_json("evaluate", run.path, *flags)
    assert (result["wins"] + result["losses"] + result["ties"], result["invalid_choices"]) == (3, 0)
    assert (result["win_rate"], result["format"]) == (result["wins"] / 3, "gen9randombattle")
    cli_json("collect", "-o", tmp_path / "more", "--policy", run.path, "--temperature", 2, *flags)
    assert load_dataset(tmp_path / "more").episodes["policy"].to_list() == [run.label] * 3


def test_a_released_run_picks_its_team_and_plays_with_a_saved_one(simulator, tmp_path):
    (tmp_path / "team.txt").write_text(
        "\n".join(SET.format(*entry) for entry in TEAM), "utf-16", newline="\r\n"
    )
    result = evaluate(FROZEN, env="showdown", opponent="random", episodes=2, team=tmp_path)
    assert (result["format"], result["invalid_choices"]) == ("gen9vgc2025regi", 0)
    with pytest.raises(RlkitError, match=r"requires you to use your own team.*--team"):
        evaluate(FROZEN, env="showdown", episodes=1)


def test_the_server_listens_on_loopback_alone_and_ends_with_its_block(singles):
    before = set(psutil.Process().children())
    with local_server() as server:
        (node,) = set(psutil.Process().children()) - before
        options = {"server_configuration": server}
        player = PolicyPlayer(load_battle_model(singles[0]), **options)
        asyncio.run(player.battle_against(RandomPlayer(battle_format=player.format, **options)))
        assert player.n_finished_battles == 1
        sockets = node.net_connections("all")
        addresses = [address for s in sockets for address in (s.laddr, s.raddr) if address]
        assert {address.ip for address in addresses} == {"127.0.0.1"} and not node.children()
    assert not node.is_running()


def test_a_failure_inside_poke_env_ends_no_battle(singles, monkeypatch, caplog):
    parse = Battle.parse_request

    def failing(battle, *arguments):
        parse(battle, *arguments)
        assert battle.turn != 2

    monkeypatch.setattr(Battle, "parse_request", failing)
    assert evaluate(singles[0], env="showdown", episodes=1)["invalid_choices"] == 0
    assert "requests of Opponent" in caplog.text and "of Player" not in caplog.text


def test_the_example_plays(singles):
    result = json.loads(python("examples/play_battles.py", singles[0].path, "--quick"))
    assert (result["battles"], result["invalid_choices"]) == (3, 0)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["evaluate", "random", "--env", "maze", "--opponent", "random"], "--opponent is for --env showdown"),
        (
            ["evaluate", "random", "--env", "showdown", "--opponent", "nobody"],
            "random, max-power, heuristics",
        ),
        (["evaluate", "random", "--env", "showdown", "--team", "missing.txt"], "missing.txt cannot be read"),
        (["collect", "-o", "out", "--env", "showdown", "--temperature", 1], "Explore with --epsilon"),
        (["collect", "-o", "out", "--env", "showdown", "--policy", "nobody"], "no player 'nobody'"),
        (["collect", "-o", "out", "--env", "showdown", "--raw"], "Leave out --raw"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_server_starts(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in cli(*words, status=1).stderr


def test_without_the_server_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NODE_PATH", raising=False)
    with pytest.raises(RlkitError, match="npm install"):
        evaluate("random", env="showdown")
