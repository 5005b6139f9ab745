import pytest

from rlkit_converters.showdown import DOUBLES, SINGLES, VGC, BattleIterator, BattleRecord, choose_codec
from rlkit_data.errors import FormatError
from tests.converters.showdown import logs


@pytest.mark.parametrize(
    ("codec", "choice", "action"),
    [
        (VGC, "move 1 +1, move 2 +2", 149),
        (VGC, "pass, switch 4", 2023),
        (VGC, "move 4 -2 terastallize, move 1", 45 * 35 + 2),
        (VGC, "team 1, 2, 3, 4", 0),
        (VGC, "team 1235", 1),
        (VGC, "team 6, 5, 4, 3", 89),
        (VGC, "default", -1),
        (SINGLES, "move 2 mega", 8),
        (SINGLES, "switch 6", 29),
        (SINGLES, "team 1", 30),
        (DOUBLES, "move 1 +1 dynamax, switch 6", 127 * 23 + 125),
        (DOUBLES, "team 2, 1", 127**2 + 5),
    ],
)
def test_stored_numbers_keep_their_meaning(codec, choice, action):
    assert codec.encode(choice) == action


@pytest.mark.parametrize(("codec", "size"), [(SINGLES, 222), (DOUBLES, 16_609), (VGC, 2_025)])
def test_every_action_survives_decoding_and_encoding(codec, size):
    assert codec.size == size
    assert [codec.encode(codec.decode(action)) for action in range(size)] == list(range(size))


def test_mdbo_team_choices_are_ranked_as_strings():
    teams = [VGC.decode(action, "teampreview") for action in range(90)]
    assert teams == sorted(set(teams))
    assert VGC.decode(VGC.encode("team 4, 1, 2, 5"), "teampreview") == "team 1, 4, 2, 5"


def test_names_are_numbered_by_the_request():
    request = next(iter(BattleIterator(logs.record(logs.singles())))).request
    assert SINGLES.decode(SINGLES.encode("move Volt Switch terastallize", request)) == "move 2 terastallize"
    assert SINGLES.decode(SINGLES.encode("switch blissey", request)) == "switch 3"


@pytest.mark.parametrize(
    "choice", ["switch 5, pass", "move 1 mega, pass", "move tackle, pass", "move 1", "team 1, 1", "dance", ""]
)
def test_a_choice_without_a_number_is_refused(choice):
    with pytest.raises(FormatError, match=f"'{choice}'"):
        VGC.encode(choice)


@pytest.mark.parametrize(("action", "kind"), [(2025, "move"), (90, "teampreview"), (-2, "move")])
def test_a_number_without_a_choice_is_refused(action, kind):
    with pytest.raises(FormatError, match=str(action)):
        VGC.decode(action, kind)


@pytest.mark.parametrize(
    ("old", "new", "codec"),
    [
        ("VGC Test", "Anything Else", VGC),
        ("|gen|9", "|gen|8", DOUBLES),
        ("|teampreview|4", "|teampreview", DOUBLES),
        ("|-terastallize|", "|-mega|", DOUBLES),
    ],
)
def test_mdbo_is_used_only_where_it_can_say_everything(old, new, codec):
    assert (
        choose_codec(BattleRecord.from_lines([line.replace(old, new) for line in logs.vgc()["log"]])) is codec
    )
