"""A replay as its player knew it: all of their own team from the first turn, and the foe's as it was seen."""

import json
from collections import Counter
from itertools import permutations

import numpy as np
import pytest

from benchmarks.battles.replays import as_replay, foe_columns, named_features
from rlkit_converters.showdown import SINGLES, BattleIterator, BattleRecord, choose_codec, to_episode
from rlkit_converters.showdown.dex import load_dex
from tests.converters.showdown import logs
from tests.converters.showdown.logs import named, named_choices

LEADS = "|start\n|switch|p1a: Mew|Mew|100/100\n|switch|p2a: Eevee|Eevee|100/100\n|turn|1"


def replay(events, opening=LEADS, **options):
    return BattleRecord.from_lines([*logs.header(), *logs.lines(f"{opening}\n{events}")], **options)


def at_the_start(battle, side="p1", **options):
    iterator = BattleIterator(battle, side, **options)
    next(iterator.decisions())
    return iterator.state


def move_ids(mon):
    return [slot.move.id for slot in mon.moves]


def test_the_own_team_is_there_from_the_first_turn_and_the_rest_is_marked_unknown(full):
    episode = to_episode(as_replay(logs.singles()), "p1", full)
    seen, dex = dict(zip(full.feature_names, episode["states"][0], strict=True)), load_dex()
    expected = {
        "own.1.item_id": -1,
        "own.2.species_id": dex.species("garchomp").number,
        "own.2.revealed": 0,
        "own.2.tera.water": 1,
        "own.2.terastallized": 0,
        "own.2.stats_known": 0,
        "own.3.species_id": -1,
        "own.team_size": 3,
        "foe.1.move.1.move_id": -1,
        "foe.1.item_id": -1,
        "foe.2.species_id": -1,
    }
    assert {name: seen[name] for name in expected} == expected
    moves = sorted((seen[f"own.1.move.{n}.move_id"], seen[f"own.1.move.{n}.pp"]) for n in range(1, 5))
    assert moves == [(-1, -1)] * 3 + [(dex.move("voltswitch").number, 32)]
    assert not episode["mask_exact"][0] and episode.metadata["own_team"] == "hindsight"


def test_without_hindsight_a_state_has_only_what_had_been_seen():
    own = at_the_start(as_replay(logs.singles()), hindsight=False).own
    assert (own.party[0].moves, own.party[1:]) == ([], [None, None])


def test_the_order_of_slots_says_nothing_of_what_comes_first(full):
    firsts = []
    orders = permutations(["Surf", "Ember", "Tackle"]), permutations(["Onix", "Abra", "Zubat"])
    for moves, bench in zip(*orders, strict=True):
        turns = [f"|move|p1a: Mew|{move}|p2a: Eevee" for move in moves]
        turns += [f"|switch|p1a: {name}|{name}|100/100" for name in bench]
        battle = replay("\n".join(f"{event}\n|upkeep\n|turn|{n}" for n, event in enumerate(turns, start=2)))
        firsts.append(to_episode(battle, "p1", full)["states"][0])
        assert named_choices(battle, "p1")[0] == f"move {moves[0].lower()}"
    assert all((state == firsts[0]).all() for state in firsts)
    assert [mon.name for mon in at_the_start(battle).own.party[:4]] == ["Mew", "Abra", "Onix", "Zubat"]


def test_a_move_that_will_be_used_is_as_likely_in_one_slot_as_in_another(full):
    attacks = [move for move in load_dex().all_moves.values() if move.power and not move.traits][:200]
    slots = Counter()
    for move in attacks:
        episode = to_episode(replay(f"|move|p1a: Mew|{move.name}|p2a: Eevee"), "p1", full)
        (names,) = named_features(episode, SINGLES)
        assert episode["states"][0, full.feature_names.index(names[0])] == move.number
        slots[names[0]] += 1
    assert len(slots) == 4 and max(slots.values()) < 0.35 * len(attacks)


def test_picks_are_in_the_order_of_team_preview_and_one_that_never_shows_is_unknown():
    battle = as_replay(logs.vgc())
    expected = [
        "team 4, 1, 2, 5",
        "move tackle +1, move tackle +2",
        "pass, switch 4",
        "switch 3, move tackle -1 terastallize",
    ]
    assert named_choices(battle, "p1") == expected
    iterator = BattleIterator(battle, "p2")
    assert [decision.choice for decision in iterator][:2] == [None, None]
    assert iterator.state.own.party[3] is None


def assert_the_foe_is_as_seen(lines, embedder):
    columns, whole = foe_columns(embedder.feature_names), BattleRecord.from_lines([*lines, "|upkeep"])
    ends = [index + 1 for index, line in enumerate(lines) if line.startswith("|turn|")]
    for side in ("p1", "p2"):
        states = to_episode(whole, side, embedder)["states"][:, columns]
        for end in ends[:: len(ends) // 6 + 1]:
            cut = to_episode(BattleRecord.from_lines([*lines[:end], "|upkeep"]), side, embedder)["states"]
            np.testing.assert_array_equal(cut[:, columns], states[: len(cut)])


TRANSFORMING = """
    |move|p1a: Mew|Surf|p2a: Eevee
    |move|p2a: Eevee|Transform|p1a: Mew
    |-transform|p2a: Eevee|p1a: Mew
    |turn|2
    |move|p1a: Mew|Ember|p2a: Eevee
    |-ability|p1a: Mew|Synchronize
    |turn|3
"""


@pytest.mark.parametrize(
    "lines", [logs.singles()["log"], logs.vgc()["log"], logs.header() + logs.lines(LEADS + TRANSFORMING)]
)
def test_nothing_that_the_foe_shows_later_is_in_a_state(full, lines):
    assert_the_foe_is_as_seen(lines, full)


def test_nor_is_it_in_simulated_battles(full, simulated):
    for path in sorted(simulated.glob("*/0[01]?.log.json")):
        assert_the_foe_is_as_seen(json.loads(path.read_text("utf-8"))["log"], full)


def test_another_future_for_the_foe_changes_no_feature_of_the_first_state(full):
    other = logs.singles()["log"]
    for old, new in (("Arcanine", "Blastoise"), ("Dragon Dance", "Taunt"), ("Leftovers", "Black Sludge")):
        other = [line.replace(old, new) for line in other]
    before, after = (
        to_episode(as_replay({"log": log}), "p1", full) for log in (logs.singles()["log"], other)
    )
    np.testing.assert_array_equal(before["states"][0], after["states"][0])
    np.testing.assert_array_equal(before["action_masks"][0], after["action_masks"][0])


@pytest.mark.parametrize(
    ("events", "item"),
    [
        ("|-heal|p1a: Mew|90/100|[from] item: Leftovers", "leftovers"),
        ("|-enditem|p1a: Mew|Sitrus Berry|[eat]", "sitrusberry"),
        ("|-damage|p2a: Eevee|84/100|[from] item: Rocky Helmet|[of] p1a: Mew", "rockyhelmet"),
        ("|-item|p2a: Eevee|Life Orb|[from] move: Thief|[of] p1a: Mew", "lifeorb"),
        (
            "|move|p1a: Mew|Trick|p2a: Eevee\n|-item|p2a: Eevee|Choice Scarf|[from] move: Trick\n"
            "|-item|p1a: Mew|Leftovers|[from] move: Trick\n|-heal|p1a: Mew|90/100|[from] item: Leftovers",
            "choicescarf",
        ),
        (
            "|move|p2a: Eevee|Trick|p1a: Mew\n|-item|p1a: Mew|Choice Band|[from] move: Trick\n"
            "|-enditem|p2a: Eevee|Choice Band|[silent]|[from] move: Trick",
            "",
        ),
        ("|-item|p1a: Mew|Life Orb|[from] move: Thief|[of] p2a: Eevee\n|-enditem|p1a: Mew|Life Orb", None),
    ],
)
def test_the_item_is_the_one_that_it_came_with(events, item):
    assert at_the_start(replay(events + "\n|upkeep")).own.party[0].item == item


def test_a_mega_begins_in_its_first_forme_with_its_first_ability():
    opening = LEADS.replace("Mew", "Gyarados")
    events = """
        |-ability|p1a: Gyarados|Intimidate|boost
        |detailschange|p1a: Gyarados|Gyarados-Mega
        |-mega|p1a: Gyarados|Gyarados|Gyaradosite
        |-ability|p1a: Gyarados|Mold Breaker
        |upkeep
    """
    mon = at_the_start(replay(events, opening)).own.party[0]
    assert (mon.species.id, mon.ability, mon.item) == ("gyarados", "intimidate", "gyaradosite")


def test_borrowed_moves_are_not_its_own_but_a_copy_knows_them():
    events = """
        |move|p1a: Mew|Metronome|p1a: Mew
        |move|p1a: Mew|Spore|p2a: Eevee|[from]move: Metronome
        |turn|2
        |move|p1a: Mew|Transform|p2a: Eevee
        |-transform|p1a: Mew|p2a: Eevee
        |turn|3
        |move|p1a: Mew|Tackle|p2a: Eevee
        |turn|4
        |move|p1a: Mew|Bite|p2a: Eevee
        |upkeep
    """
    iterator = BattleIterator(replay(events))
    known = [(move_ids(iterator.state.own.party[0]), named(decision)) for decision in iterator]
    own, copied = ["metronome", "transform"], ["bite", "tackle"]
    assert known == [
        (own, "move metronome"),
        (own, "move transform"),
        (copied, "move tackle"),
        (copied, "move bite"),
    ]


def test_a_disguise_that_faints_shows_when_its_model_comes_back():
    previewed = "|poke|p1|Mew|\n|poke|p1|Zoroark|\n|poke|p1|Onix|\n|poke|p2|Eevee|\n|teampreview\n"
    events = """
        |move|p1a: Mew|Memento|p2a: Eevee
        |faint|p1a: Mew
        |upkeep
        |switch|p1a: Onix|Onix|100/100
        |turn|2
        |switch|p1a: Mew|Mew|100/100
        |upkeep
    """
    battle = replay(events, previewed + LEADS)
    decisions = list(BattleIterator(battle, "p1"))
    assert list(map(named, decisions)) == ["team 2, 1, 3", "move memento", "switch 3", "switch 2"]
    assert not any("amended" in d.request for d in decisions)
    assert [move_ids(mon) for mon in at_the_start(battle).own.roster] == [[], ["memento"], []]
    foe = BattleIterator(battle, "p2")
    assert [foe.state.foe.active[0].name for d in foe if d.turn == 1] == ["Mew"]


def test_an_inputlog_gives_the_choices_that_the_events_hide():
    log = logs.singles()
    battle = logs.record({"log": "\n".join(log["log"]), "inputlog": "\n".join(log["inputLog"])})
    assert move_ids(at_the_start(battle, "p2").own.party[0]) == ["dragondance", "waterfall"]
    assert named_choices(battle, "p2") == [
        "move dragondance",
        "move waterfall",
        "switch 2",
        "move extremespeed",
    ]

    log = logs.vgc()
    battle = logs.record({"log": log["log"], "inputlog": log["inputLog"]})
    assert named_choices(battle, "p2")[:3] == [
        "team 1, 2, 3, 4",
        "move tackle +2, move earthquake",
        "switch 3, pass",
    ]


@pytest.mark.parametrize("move", ["struggle", "strugglebug"])
def test_a_logged_struggle_is_the_only_move_on_offer(move):
    (decision,) = BattleIterator(replay("|cant|p1a: Mew|flinch", input_log=[f">p1 move {move}"]))
    assert named(decision) == f"move {move}"
    assert (len(decision.request["active"][0]["moves"]) == 1) == (move == "struggle")


def test_an_inputlog_with_teams_is_as_good_as_a_server_log():
    team = "Mew||Leftovers|Synchronize|Surf,Ember,Roost,Tackle||||||100|"
    joined = [
        f">player p1 {json.dumps({'name': 'Ann', 'team': team})}",
        ">player p2 {broken",
        ">p1 move roost",
    ]
    battle = replay("|upkeep", input_log=joined)
    assert move_ids(at_the_start(battle).own.party[0]) == ["surf", "ember", "roost", "tackle"]
    assert list(battle.teams) == ["p1"]


def test_labels_of_real_replays_name_what_the_state_shows(shared, full):
    places, labels = {name: column for column, name in enumerate(full.feature_names)}, 0
    for path in (shared / "battles" / "real").glob("[tpr]*"):
        battle = BattleRecord.from_file(path)
        for side in ("p1", "p2"):
            episode = to_episode(battle, side, full)
            for state, names in zip(
                episode["states"], named_features(episode, choose_codec(battle)), strict=True
            ):
                assert all(state[places[name]] >= 0 for name in names), path
                labels += bool(names)
    assert labels > 764
