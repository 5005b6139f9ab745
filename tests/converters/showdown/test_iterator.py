"""Decisions, what each side knows at them, and what a replay can and cannot tell."""

import json

import numpy as np
import pytest

from rlkit_converters.showdown import BattleIterator, BattleRecord, LiveBattle, to_episode
from tests.converters.showdown import logs
from tests.converters.showdown.logs import choices, pokemon, scene

BENCH, FOE = pokemon("Blissey", "tackle"), pokemon("Mew", "tackle")


def replay(log, old="", new=""):
    return BattleRecord.from_lines([line.replace(old, new) if old else line for line in log["log"]])


def test_every_decision_is_found_with_its_logged_choice():
    found = [(d.kind, d.turn, d.choice) for d in BattleIterator(logs.record(logs.singles()), "p1")]
    assert found == [
        ("move", 1, "move voltswitch"),
        ("switch", 1, "switch 2"),
        ("move", 2, "move stoneedge terastallize"),
        ("move", 3, "move stoneedge"),
    ]


def test_the_request_follows_party_order_hp_and_pp():
    *_, last = BattleIterator(logs.record(logs.singles()), "p1")
    party = last.request["side"]["pokemon"]
    assert [mon["ident"] for mon in party] == ["p1: Garchomp", "p1: Pikachu", "p1: Blissey"]
    assert party[0]["stats"] == {"atk": 150, "def": 115, "spa": 100, "spd": 105, "spe": 122}
    assert [(move["pp"], move["disabled"]) for move in last.request["active"][0]["moves"]][1:3] == [
        (16, True),
        (7, False),
    ]


def test_events_show_the_foes_hp_in_percent_unless_omniscient():
    battle = logs.record(logs.singles())

    def damage(side, **options):
        return [
            event[2] for event in BattleIterator(battle, side, **options).events() if event[0] == "-damage"
        ]

    assert damage("p1") == ["21/100", "0 fnt", "182/183", "0 fnt"]
    assert damage("p2") == ["35/170", "0 fnt", "99/100", "0 fnt"]
    assert damage("p2", omniscient=True) == ["35/170", "0 fnt", "182/183", "0 fnt"]


def test_the_opponents_hidden_team_changes_nothing(full):
    changed = logs.vgc()
    for hidden in changed["p2team"]:
        hidden.update(item="Leftovers", ability="Guts", teraType="Fire", nature="Bold", evs={"def": 252})
        hidden["moves"] = ["surf", "protect", "earthquake", "tackle"]
    changed["inputLog"][1] = ">p2 team 1, 2, 3, 6"
    changed["log"] = [line.replace("170/183", "169/183") for line in changed["log"]]
    before, after = (to_episode(logs.record(log), "p1", full) for log in (logs.vgc(), changed))
    for field in ("states", "action_masks", "mask_exact"):
        np.testing.assert_array_equal(before[field], after[field])
    seeing = [to_episode(logs.record(log), "p1", full, omniscient=True) for log in (logs.vgc(), changed)]
    assert (seeing[0]["states"] != seeing[1]["states"]).any(axis=1).all()


@pytest.mark.parametrize("read", [logs.record, replay])
@pytest.mark.parametrize("make", [logs.singles, logs.vgc])
@pytest.mark.parametrize("side", ["p1", "p2"])
def test_later_events_change_no_earlier_state(full, read, make, side):
    log, hindsight = make(), read is not replay
    whole = to_episode(read(log), side, full, hindsight=hindsight)
    for end in range(log["log"].index("|turn|1") + 1, len(log["log"])):
        cut = to_episode(read(make(log=log["log"][:end])), side, full, hindsight=hindsight)
        np.testing.assert_array_equal(cut["states"], whole["states"][: cut.num_steps])
        assert cut["truncations"][-1] and not cut["rewards"].any()


def test_a_replacement_is_chosen_without_seeing_the_opponents():
    iterator = BattleIterator(logs.record(logs.vgc()), "p2")
    next(decision for decision in iterator if decision.kind == "switch")
    assert [mon.name for mon in iterator.state.foe.active] == ["Gyarados"]


def test_without_hindsight_a_replay_numbers_moves_and_party_as_they_appear_and_hides_the_rest():
    def choices(battle, side):
        return [decision.choice for decision in BattleIterator(battle, side, hindsight=False)]

    battle = replay(logs.singles())
    assert choices(battle, "p1") == ["move 1", "switch 2", "move 1 terastallize", "move 1"]
    assert choices(battle, "p2") == ["move 1", None, "switch 2", "move 1"]
    battle = replay(logs.vgc())
    expected = [
        "team 4, 1, 2, 5",
        "move 1 +1, move 1 +2",
        "pass, switch 3",
        "switch 4, move 1 -1 terastallize",
    ]
    assert choices(battle, "p1") == expected
    assert choices(battle, "p2")[:2] == [None, None]  # Its fourth never shows, and its Pikachu fainted first.


@pytest.mark.parametrize(
    ("before", "after", "known"),
    [
        ("", "", True),
        ("|faint|p2b: Blissey", "", False),
        ("|-singleturn|p2a: Mew|move: Follow Me", "", False),
        ("", "|-activate|p2a: Mew|ability: Lightning Rod", False),
        ("|-start|p1a: Snorlax|Encore", "", False),
        ("|cant|p1a: Snorlax|flinch", "", False),
        ("|move|p1a: Snorlax|Swords Dance|p1a: Snorlax|[from] ability: Dancer", "", True),
        ("|-singleturn|p1a: Snorlax|move: Instruct", "", False),
    ],
)
def test_a_choice_that_something_may_have_changed_is_unknown(before, after, known):
    own = [pokemon("Snorlax", "swordsdance tackle"), pokemon("Eevee", "protect")]
    events = f"|move|p1b: Eevee|Protect|p1b: Eevee\n{before}\n|move|p1a: Snorlax|Tackle|p2a: Mew\n{after}"
    assert choices(scene(own, [FOE, BENCH], events, slots=2), "p1")[0] == (
        "move 2 +1, move 1" if known else None
    )


@pytest.mark.parametrize(
    ("events", "kinds"),
    [
        ("|switch|p1a: Blissey|Blissey, L50|100/100", ["move", "move"]),
        ("|drag|p1a: Blissey|Blissey, L50|100/100", ["move", "move"]),
        (
            "|-enditem|p1a: Snorlax|Eject Button\n|switch|p1a: Blissey|Blissey, L50|100/100",
            ["move", "switch", "move"],
        ),
    ],
)
def test_only_a_forced_switch_is_a_decision_of_its_own(events, kinds):
    assert [
        d.kind for d in BattleIterator(scene([pokemon("Snorlax", "tackle"), BENCH], [FOE], events))
    ] == kinds


def test_revival_blessing_names_a_fainted_pokemon_that_may_still_hold_a_slot():
    events = """
        |faint|p1b: Blissey
        |move|p1a: Pawmot|Revival Blessing|p1a: Pawmot
        |-heal|p1: Blissey|50/100|[from] move: Revival Blessing
        |switch|p1b: Blissey|Blissey, L50|50/100
    """
    _, revival, following = BattleIterator(
        scene([pokemon("Pawmot", "revivalblessing"), BENCH], [FOE, BENCH], events, 2)
    )
    assert (revival.choice, revival.request["forceSwitch"]) == ("switch 2, pass", [True, False])
    assert [mon["condition"] for mon in following.request["side"]["pokemon"]] == ["100/100", "50/100"]


def test_illusion_fools_the_foe_until_it_breaks_and_never_its_owner():
    team = [pokemon("Zoroark", "darkpulse", ability="Illusion"), BENCH]
    log = logs.header() + logs.lines("""
        |start
        |switch|p1a: Blissey|Blissey, L50|135/135
        |switch|p2a: Mew|Mew, L50|100/100
        |turn|1
        |move|p1a: Blissey|Dark Pulse|p2a: Mew
        |turn|2
        |move|p2a: Mew|Tackle|p1a: Blissey
        |-damage|p1a: Blissey|100/135
        |replace|p1a: Zoroark|Zoroark, L50
        |turn|3
        |upkeep
    """)
    battle = BattleRecord.from_lines(log, {"p1": team, "p2": [FOE]})
    owner, foe = BattleIterator(battle, "p1"), BattleIterator(battle, "p2")
    assert [owner.state.own.active[0].name for _ in owner] == ["Zoroark"] * 3
    assert [foe.state.foe.active[0].name for _ in foe] == ["Blissey", "Blissey", "Zoroark"]
    known = {mon.name: (mon.hp, [slot.move.id for slot in mon.moves]) for mon in foe.state.foe.roster}
    assert known == {"Blissey": (100, []), "Zoroark": (75, ["darkpulse"])}
    assert logs.named_choices(BattleRecord.from_lines(log), "p1")[0] == "move darkpulse"
    assert next(iter(BattleIterator(BattleRecord.from_lines(log), "p1", hindsight=False))).choice is None


def test_an_open_team_sheet_is_public():
    sheet = "|teampreview|4\n|showteam|p2|Pikachu||LightBall|Static|Surf,Tackle||||||50|,,,,,Ghost"
    iterator = BattleIterator(replay(logs.vgc(), "|teampreview|4", sheet), "p1")
    next(iter(iterator))
    pikachu = iterator.state.foe.roster[0]
    assert (pikachu.item, pikachu.tera_type, pikachu.moves[0].move.id) == ("lightball", "ghost", "surf")


@pytest.mark.parametrize("make", [logs.singles, logs.vgc])
def test_a_live_battle_has_the_states_of_its_log_and_becomes_a_record(full, make):
    battle, live, seen = logs.record(make()), LiveBattle(), 0
    episode = to_episode(battle, "p1", full)
    for step, decision in enumerate(BattleIterator(battle, "p1")):
        live.feed("|" + "|".join(event) for event in battle.events[seen : decision.position])
        live.feed(f"|request|{json.dumps(decision.request)}")
        seen = decision.position
        assert (live.decision().kind, live.decision()) == (decision.kind, None)
        np.testing.assert_allclose(full.embed(live.state), episode["states"][step], rtol=1e-6)
    live.feed("|" + "|".join(event) for event in battle.events[seen:])
    for input_log in (make()["inputLog"], ()):
        np.testing.assert_array_equal(
            to_episode(live.record(input_log), "p1", full)["actions"], episode["actions"]
        )
