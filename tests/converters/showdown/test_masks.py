"""Each rule that forbids an action, in a scene of its own."""

import pytest

from benchmarks.battles import oracle
from rlkit_converters.showdown import VGC, BattleIterator
from tests.converters.showdown import logs
from tests.converters.showdown.logs import last_options, pokemon, scene

BENCH = pokemon("Blissey", "tackle")
FOE = pokemon("Mew", "tackle protect")
USED = "|move|p1a: Snorlax|{}|p2a: Mew\n|-damage|p2a: Mew|90/100\n"
FLYING = "|move|p1a: Snorlax|Fly||[still]\n|-prepare|p1a: Snorlax|Fly\n"
JAW_LOCK = USED.format("Jaw Lock") + "|-activate|p1a: Snorlax|trapped\n|-activate|p2a: Mew|trapped\n"
MOVES = "tackle outrage hypervoice rest"


def allowed(events="", moves=MOVES, item="", foe=FOE, species="Snorlax", generation=9):
    """The move slots as digits, and "s" if it may switch."""
    own = [pokemon(species, moves, item, name="Snorlax"), BENCH]
    options = last_options(scene(own, [foe], events, generation=generation))
    return "".join(sorted({option[5] if option[0] == "m" else "s" for option in options}))


@pytest.mark.parametrize(
    ("expected", "setup"),
    [
        ("1234s", {}),
        ("1s", {"item": "Choice Band", "events": USED.format("Tackle")}),
        (
            "1234s",
            {"item": "Choice Band", "events": USED.format("Tackle") + "|-enditem|p1a: Snorlax|Choice Band"},
        ),
        ("123s", {"item": "Assault Vest"}),
        ("123s", {"events": "|-start|p1a: Snorlax|move: Taunt"}),
        ("1234s", {"events": "|-start|p1a: Snorlax|move: Taunt\n|-end|p1a: Snorlax|move: Taunt"}),
        ("124s", {"events": "|-start|p1a: Snorlax|Disable|Hyper Voice"}),
        ("3s", {"events": USED.format("Hyper Voice") + "|-start|p1a: Snorlax|Encore"}),
        ("234s", {"events": USED.format("Tackle") + "|-start|p1a: Snorlax|Torment"}),
        ("124s", {"events": "|-start|p1a: Snorlax|Throat Chop|[silent]"}),
        ("123s", {"events": "|-start|p1a: Snorlax|move: Heal Block"}),
        ("1s", {"moves": "tackle fly", "events": "|-fieldstart|move: Gravity"}),
        ("1s", {"moves": "tackle bloodmoon", "events": USED.format("Blood Moon")}),
        ("1s", {"moves": "tackle belch stuffcheeks"}),
        ("12s", {"moves": "tackle belch", "events": "|-enditem|p1a: Snorlax|Sitrus Berry|[eat]"}),
        ("234s", {"events": "|-activate|p1a: Snorlax|move: Spite|Tackle|56"}),
        (
            "134s",
            {"events": "|-ability|p2a: Mew|Pressure\n" + "|move|p1a: Snorlax|Outrage|p2a: Mew|[miss]\n" * 8},
        ),
        ("1234s", {"events": "|move|p1a: Snorlax|Outrage|p2a: Mew|[miss]\n" * 8}),
        ("1", {"events": USED.format("Outrage")}),
        ("1234s", {"events": USED.format("Outrage") + "|-start|p1a: Snorlax|confusion|[fatigue]"}),
        ("1", {"events": "|-mustrecharge|p1a: Snorlax"}),
        (
            "1",
            {"moves": "tackle fly", "events": FLYING},
        ),
        ("1234", {"events": "|-activate|p1a: Snorlax|move: Whirlpool|[of] p2a: Mew"}),
        ("1234s", {"events": "|-activate|p1a: Snorlax|move: Whirlpool|[of] p2a: Mew\n|faint|p2a: Mew"}),
        ("1234s", {"moves": "tackle fly rest dig", "events": FLYING + "|-start|p1a: Snorlax|Smack Down"}),
        ("1", {"events": "|-prepare|p1a: Snorlax|Solar Beam\n|-start|p1a: Snorlax|Smack Down"}),
        ("1234", {"events": "|move|p2a: Mew|Sky Drop||[still]\n|-prepare|p2a: Mew|Sky Drop|p1a: Snorlax"}),
        ("1234", {"events": "|-activate|p1a: Snorlax|move: G-Max Sandblast|[of] p2a: Mew"}),
        ("1234", {"events": JAW_LOCK}),
        ("1234s", {"events": JAW_LOCK + "|faint|p2a: Mew"}),
        ("1234", {"foe": pokemon("Wobbuffet", "counter", ability="Shadow Tag"), "generation": 3}),
        ("1234s", {"item": "Shed Shell", "events": "|-start|p1a: Snorlax|move: No Retreat"}),
        ("1234s", {"species": "Gengar", "events": "|-activate|p1a: Snorlax|trapped"}),
        ("1234", {"species": "Gengar", "events": "|-activate|p1a: Snorlax|trapped", "generation": 5}),
        ("12s", {"moves": "transform", "events": "|-transform|p1a: Snorlax|p2a: Mew"}),
    ],
)
def test_what_a_pokemon_may_do(expected, setup):
    assert allowed(**setup) == expected


@pytest.mark.parametrize(("third", "options"), [("|[from] lockedmove", 1), ("", 5)])
def test_confusion_hides_the_end_of_outrage_until_the_next_move_shows_it(third, options):
    outrage = "|move|p1a: Snorlax|Outrage|p2a: Mew{}\n|-damage|p2a: Mew|90/100\n"
    turns = [outrage.format(source) for source in ("", "|[from] lockedmove", third)]
    events = "|-start|p1a: Snorlax|confusion\n" + "|turn|1\n".join(turns)
    decisions = list(BattleIterator(scene([pokemon("Snorlax", "tackle outrage"), BENCH], [FOE], events)))
    offered = [len(oracle.legal_choices(decision.request)) for decision in decisions]
    assert offered == [5, 1, options, 6 - options]  # A fresh Outrage locks again; a third turn is the last.
    assert all(decision.exact for decision in decisions)


def test_struggle_is_move_one_and_cannot_terastallize():
    battle = scene([pokemon("Snorlax", "rest protect", "Assault Vest"), BENCH], [FOE])
    assert last_options(battle) == {"move 1", "switch 2"}


@pytest.mark.parametrize(
    ("generation", "species", "item", "special"),
    [
        (9, "Charizard", "", {"move 1 terastallize", "move 2 terastallize"}),
        (8, "Charizard", "", {"move 1 dynamax", "move 2 dynamax"}),
        (7, "Charizard", "Firium Z", {"move 2 zmove"}),
        (7, "Necrozma-Dusk-Mane", "Ultranecrozium Z", {"move 1 ultra", "move 2 ultra"}),
        (6, "Charizard", "Charizardite X", {"move 1 mega", "move 2 mega"}),
        (6, "Snorlax", "Charizardite X", set()),
    ],
)
def test_each_generation_offers_its_gimmick(generation, species, item, special):
    battle = scene([pokemon(species, "tackle ember", item)], [FOE], generation=generation)
    assert last_options(battle) == {"move 1", "move 2"} | special


def test_a_hidden_trap_is_told_to_the_first_slot_and_only_hinted_to_the_last():
    own = [pokemon("Snorlax", "protect"), pokemon("Mew", "protect"), BENCH]
    *_, decision = BattleIterator(
        scene(own, [pokemon("Gothitelle", "tackle", ability="Shadow Tag"), FOE], slots=2)
    )
    first, last = decision.request["active"]
    assert first["trapped"] and last["maybeTrapped"] and "trapped" not in last
    assert not decision.exact


def test_imprison_seals_the_moves_that_the_foe_knows():
    own = [pokemon("Snorlax", "rest protect"), BENCH]
    *_, decision = BattleIterator(scene(own, [FOE, BENCH], "|-start|p2a: Mew|move: Imprison", slots=2))
    assert [move["disabled"] for move in decision.request["active"][0]["moves"]] == [False, True]
    assert decision.request["active"][1]["maybeDisabled"]


def test_commander_makes_tatsugiri_pass_and_holds_dondozo():
    own = [pokemon("Tatsugiri", "protect"), pokemon("Dondozo", "protect"), BENCH]
    battle = scene(
        own, [FOE, BENCH], "|-activate|p1a: Tatsugiri|ability: Commander|[of] p1b: Dondozo", slots=2
    )
    assert last_options(battle) == {"pass, move 1", "pass, move 1 terastallize"}


def test_the_last_pokemon_may_take_either_empty_slot():
    own = [pokemon("Snorlax", "tackle"), pokemon("Mew", "tackle"), BENCH]
    events = "|faint|p1a: Snorlax\n|faint|p1b: Mew\n|upkeep\n|switch|p1b: Blissey|Blissey, L50|100/100"
    _, forced, _ = BattleIterator(scene(own, [FOE, BENCH], events, slots=2))
    assert {VGC.decode(a) for a in VGC.mask(forced.request).nonzero()[0]} == {
        "switch 3, pass",
        "pass, switch 3",
    }
    assert forced.choice == "pass, switch 3"


def test_doubles_masks_equal_the_oracles():
    for decision in BattleIterator(logs.record(logs.vgc())):
        expected = {VGC.encode(choice) for choice in oracle.legal_choices(decision.request)}
        assert set(VGC.mask(decision.request).nonzero()[0]) == expected
