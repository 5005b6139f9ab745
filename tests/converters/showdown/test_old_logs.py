"""Logs with lines missing, in the spellings of earlier years, and of formats with rules of their own."""

import json

import pytest

from rlkit_converters.showdown import BattleIterator, BattleRecord, choose_codec
from rlkit_data import convert, load_dataset
from tests.converters.showdown import logs

LEADS = "|start\n|switch|p1a: Mew|Mew|100/100\n|switch|p2a: Eevee|Eevee|100/100\n|turn|1\n"
ONE_EACH = "|teamsize|p1|1\n|teamsize|p2|1\n"
BENCHED = "|switch|p1a: Onix|Onix|100/100"


def record(text, **options):
    return BattleRecord.from_lines(logs.lines(text), **options)


def legal_decisions(battle, side="p1"):
    codec, decisions = choose_codec(battle), list(BattleIterator(battle, side))
    assert all(codec.mask(d.request)[codec.encode(d.choice, d.request)] for d in decisions if d.choice)
    return decisions


@pytest.mark.parametrize(
    ("text", "winner"),
    [
        (f"{ONE_EACH}{LEADS}|faint|p2a: Eevee\n|win|Ann", "p1"),
        (f"{ONE_EACH}{LEADS}|faint|p1a: Mew\n|win|Ann", "p2"),
        (f"|poke|p1|Mew|\n|poke|p2|Eevee|\n{LEADS}|faint|p1a: Mew\n|win|Ann", "p2"),
        (f"{ONE_EACH}{LEADS}|faint|p1a: Mew\n|faint|p2a: Eevee\n|win|Ann", None),
        (f"{LEADS}|faint|p2a: Eevee\n|-message|Bob forfeited.\n|win|Ann", None),
        (f"{LEADS}|-sidestart|p2: Ann|Spikes\n|win|Ann", "p2"),
        (f"|player|p2|Ann|1\n{LEADS}|win|Ann", "p2"),
        (f"|player|p1|Trainer|1\n|player|p2|Trainer|1\n{ONE_EACH}{LEADS}|faint|p1a: Mew\n|win|Trainer", "p2"),
        (f"|player|p1|A|1\n|player|p2|B|1\n{ONE_EACH}{LEADS}|faint|p2a: Eevee\n|win|Renamed", "p1"),
    ],
)
def test_a_winner_without_a_player_line_is_found_or_left_unknown(text, winner):
    assert record(text).winner == winner


@pytest.mark.parametrize("names", [{"players": ["Bob", "Ann"]}, {"p1": "Bob", "p2": "Ann"}])
def test_the_names_beside_a_log_tell_its_winner(names):
    assert BattleRecord.from_text(json.dumps({"log": f"{LEADS}|win|Ann", **names})).winner == "p2"


@pytest.mark.parametrize(
    ("health", "expected"),
    [
        ("75 (12/48)", (25, "")),
        (" (24/48y brn)", (50, "brn")),
        ("6 (94/100 tox)", (94, "tox")),
        ("?? (0 fnt)", (0, "")),
    ],
)
def test_health_in_brackets(health, expected):
    iterator = BattleIterator(record(f"{LEADS}|-damage|p2a: Eevee|{health}"))
    list(iterator)
    assert (iterator.state.foe.roster[0].hp, iterator.state.foe.roster[0].status) == expected


def test_idents_without_a_slot_letter_are_those_on_the_field():
    text = "\n".join(logs.singles()["log"]).replace(
        "|upkeep", "|-curestatus|p1: Blissey|par\n|-sideend|p1: Ann|Mist"
    )
    old = text.replace("p1a:", "p1:").replace("p2a:", "p2:")
    assert record(old).events == record(text).events


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "|-sethp|p2a: Eevee|40/100|p1a: Mew|60/100|[from] move: Pain Split",
            "|-sethp|p2a: Eevee|40/100|[from] move: Pain Split\n"
            "|-sethp|p1a: Mew|60/100|[from] move: Pain Split",
        ),
        (
            "|move|p1a: Mew|Metronome|p1a: Mew\n|move|p1a: Mew|Surf|p2a: Eevee",
            "|move|p1a: Mew|Metronome|p1a: Mew\n|move|p1a: Mew|Surf|p2a: Eevee|[from]Metronome",
        ),
        ("|-formechange|p1a: Mew|Mewtwo-Mega-X", "|-formechange|p1a: Mew|Mewtwo-Mega-X\n|-mega|p1a: Mew"),
        (
            "|split\n|-heal|p1a: Mew|9/48\n|-heal|p1a: Mew|66/341\n"
            "|-heal|p1a: Mew|9/48\n|-heal|p1a: Mew|66/341",
            "|-heal|p1a: Mew|66/341",
        ),
    ],
)
def test_old_spellings_give_todays_events(old, new):
    assert record(LEADS + old).events == record(f"{LEADS}{new}\n|upkeep").events[:-1]


@pytest.mark.parametrize(
    ("text", "generation"),
    [
        (f"|tier|OU\n{LEADS}", 5),
        (f"|tier|[Gen 3] OU\n{LEADS}", 3),
        (LEADS.replace("Eevee", "Sylveon"), 6),
        (LEADS.replace("|Eevee|", "|Ninetales-Alola|"), 7),
        (f"{LEADS}|-start|p1a: Mew|Dynamax", 8),
        (f"{LEADS}|-terastallize|p1a: Mew|Fire", 9),
    ],
)
def test_a_log_without_a_generation_has_the_earliest_that_fits(text, generation):
    assert record(text).header.generation == generation


def test_convert_says_which_generation_it_chose_and_takes_another(tmp_path):
    (tmp_path / "old.log").write_text(f"{LEADS}|move|p1a: Mew|Roost|p1a: Mew\n")
    assert any("generation 5" in note for note in convert(tmp_path / "old.log", tmp_path / "a").notes)
    report = convert(tmp_path / "old.log", tmp_path / "b", flags={"generation": "4"})
    assert not any("generation" in note for note in report.notes)
    assert load_dataset(tmp_path / "b")[0].metadata["generation"] == 4


ROOSTS = "".join(f"|move|p1a: Mew|Roost|p1a: Mew\n|turn|{turn}\n" for turn in range(2, 11))
OUTRAGE = "|move|p1a: Mew|Outrage|p2a: Eevee\n|-damage|p2a: Eevee|80/100\n"
RECHARGE = "|move|p1a: Mew|Hyper Beam|p2a: Eevee\n|-mustrecharge|p1a: Mew\n"


@pytest.mark.parametrize(
    "text",
    [
        LEADS + ROOSTS,
        f"|gen|6\n{LEADS}{OUTRAGE}|turn|2\n{OUTRAGE}|-end|p1a: Mew|rampage\n|turn|3\n{BENCHED}",
        f"|gen|1\n{LEADS}{RECHARGE}|-status|p1a: Mew|slp\n|turn|2\n{BENCHED}",
        f"|gen|9\n{LEADS.replace('Mew', 'Lucario')}|-mega|p1a: Lucario|Lucario|Lucarionite\n"
        "|move|p1a: Lucario|Bite|p2a: Eevee",
    ],
)
def test_the_rules_of_other_years_and_formats_allow_what_was_chosen(text):
    assert all(d.choice and "amended" not in d.request for d in legal_decisions(record(text)))


@pytest.mark.parametrize(
    ("events", "choice"),
    [
        (ROOSTS.removesuffix("|turn|10\n"), "move roost"),
        (f"{RECHARGE}|turn|2\n{BENCHED}", "switch 2"),
        (f"{RECHARGE}|turn|2\n|move|p1a: Mew|Surf|p2a: Eevee", "move surf"),
        (f"|-start|p1a: Mew|move: Ingrain\n|turn|2\n{BENCHED}", "switch 2"),
        ("|-zpower|p1a: Mew\n|move|p1a: Mew|Z-Splash|p1a: Mew\n|turn|2\n" * 2, "move splash zmove"),
        (
            "|-terastallize|p1a: Mew|Ice\n|move|p1a: Mew|Surf|p2a: Eevee\n|turn|2\n" * 2,
            "move surf terastallize",
        ),
        (
            f"|faint|p1a: Mew\n|upkeep\n{BENCHED}\n|turn|2\n|switch|p1a: Mew|Mew|100/100\n"
            "|-damage|p1a: Mew|9/100",
            "switch 2",
        ),
    ],
)
def test_a_choice_against_the_known_rules_is_kept_and_its_request_amended(events, choice):
    last = legal_decisions(record(f"|gen|9\n{LEADS}{events}"))[-1]
    assert (logs.named(last), last.request["amended"], last.exact) == (choice, True, False)
