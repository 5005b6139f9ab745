"""However a battle was saved, it is read the same or refused with the cause."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit_converters import showdown
from rlkit_converters.showdown import BattleRecord, to_episode
from rlkit_converters.showdown.parsing import archives
from rlkit_data.converter import Note, ReadOptions, Rejected
from rlkit_data.errors import FormatError
from tests.converters.showdown import logs

TEXT = "\n".join(logs.singles()["log"]) + "\n"
SERVER = json.dumps(logs.singles())
PAGE = '<!DOCTYPE html>\n<script type="text/plain" class="battle-log-data">{}</script>\n<p>|win|Bob</p>'


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def read(tmp_path, data):
    path = tmp_path / "battle.dat"
    path.write_bytes(data)
    assert showdown.sniff(path)
    return [item for item in showdown.read(path, ReadOptions()) if not isinstance(item, Note)]


def assert_same(episodes, expected):
    assert len(episodes) == len(expected)
    for episode, reference in zip(episodes, expected, strict=True):
        assert episode.metadata["winner"] == reference.metadata["winner"]
        for name in reference:
            np.testing.assert_array_equal(episode[name], reference[name], err_msg=name)


SAVED_TEXT = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 without a mark": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "cut inside a character": (TEXT.replace("Ann", "☆Ann") + "|c|☆").encode()[:-1],
    "no last line end": TEXT.strip().encode(),
    "chat": TEXT.replace("|upkeep", "|c|☆Bob|gg|win|Bob\n|raw|<b>|turn|9</b>\n|upkeep").encode(),
    "unknown lines": TEXT.replace("|upkeep", "|-newthing|p1a: X\n||text\nplain text\n|upkeep").encode(),
    "nicknames": TEXT.replace(": Pikachu", ": p2a: Mew\u2028x").replace(": Gyarados", ": Garchomp").encode(),
    "player left": TEXT.replace("|win", "|player|p1|\n|win").encode(),
    "split": TEXT.replace("|-damage|p1a", "|split|p1\n|-damage|p1a")
    .replace("182/183\n", "182/183\n|-damage|p1a: Garchomp|99/100\n")
    .encode(),
    "replay": json.dumps({"id": "gen9test-1", "log": TEXT}).encode(),
    "page": PAGE.format(TEXT.replace("/", "\\/").replace("\n", "\n  ")).encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "zip": zipped({"a/1.log": TEXT, "notes.txt": "hello", "__MACOSX/a/._1.log": TEXT}),
    "tar.xz of gzip": lzma.compress(tarred({"1.log.gz": gzip.compress(TEXT.encode())})),
}


@pytest.mark.parametrize("form", SAVED_TEXT)
def test_a_text_log_reads_the_same_however_it_was_saved(tmp_path, form):
    assert_same(read(tmp_path, SAVED_TEXT[form]), read(tmp_path, TEXT.encode()))


@pytest.mark.parametrize(("name", "encoding"), [("Zoë", "cp1252"), ("太郎", "shift_jis")])
def test_a_log_that_is_not_unicode_asks_for_its_encoding(tmp_path, name, encoding):
    doubt, *episodes = read(tmp_path, TEXT.replace("Ann", name).encode(encoding))
    assert "--encoding" in doubt.text
    assert_same(episodes, read(tmp_path, TEXT.encode()))
    (tmp_path / "log").write_bytes(TEXT.replace("Ann", name).encode(encoding))
    first, *_ = showdown.read(tmp_path / "log", ReadOptions(flags={"keep-names": True}, encoding=encoding))
    assert first.metadata["player"] == name


def test_battle_data_json_equals_the_server_log(tmp_path):
    log = logs.singles()
    renamed = {"logs": "log", "input_logs": "inputLog", "p1_team": "p1team", "p2_team": "p2team"}
    data = {new: log[old] for new, old in renamed.items()} | {"battle_tag": "x", "winner": "p1"}
    data["logs"].remove("|win|Ann")
    assert_same(read(tmp_path, json.dumps(data, indent=2).encode()), read(tmp_path, SERVER.encode()))


def test_the_header_and_the_battle_id_are_the_same_in_every_container():
    server, replay = BattleRecord.from_text(SERVER), BattleRecord.from_text(SAVED_TEXT["replay"].decode())
    assert server.battle == replay.battle == "gen9test-1"
    assert server.header == replay.header
    assert server.header.ratings == {"p1": 1500, "p2": 1400}


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps({"log": TEXT}),
        gzip.compress(pickle.dumps([TEXT])),
        zipped({"archive/data.pkl": pickle.dumps(TEXT)}),
        b"Lines look like `|player|p1|Ann`.\n",
        b'{"format": "gen9test", "p1": [], "log": "started"}',
        b'LOG = "|start\\n|switch|p1a: Mew|Mew|100/100"\n',
        b"",
    ],
)
def test_other_files_are_not_claimed(tmp_path, data):
    (tmp_path / "other").write_bytes(data)
    assert not showdown.sniff(tmp_path / "other")


REFUSED = {
    "triples battle": TEXT.replace("|singles", "|triples"),
    "free-for-all": TEXT.replace("|singles", "|freeforall"),
    "cut off or invalid": SERVER[:-40],
    "nested too deeply": '{"p1team": ' + "[" * 200_000,
    "JSON list of over 16 MiB": f"[{SERVER}{' ' * archives.MAX_LOG_BYTES}]",
    "several battles": TEXT * 2,
    "is incomplete": TEXT.replace("|35/170", ""),
    "from its start": TEXT.replace("|switch|p1a: Pikachu", "|c|x"),
    "is malformed": TEXT.replace("35/170", "lots"),
    "exactly one of the players": TEXT.replace("|faint|p2a: Arcanine", "").replace("|win|Ann", "|win|Cy"),
    "team cannot be read": json.dumps(logs.singles(p1team=[{"species": "Mew"}])),
    "over 24 Pokemon": json.dumps(logs.singles(p1team=logs.singles()["p1team"] * 9)),
    "200,000 lines": TEXT + "|\n" * 200_000,
    "5,000 decisions": TEXT + "|turn|9\n" * 5_000,
    "over 16 MiB": TEXT + " " * archives.MAX_LOG_BYTES,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_log_is_rejected_with_its_cause(tmp_path, cause):
    (result,) = read(tmp_path, REFUSED[cause].encode())
    assert cause in result.reason


def test_a_cut_off_gzip_is_still_claimed_so_that_it_is_reported(tmp_path):
    (result,) = read(tmp_path, gzip.compress(SERVER.encode())[:-20])
    assert "cut off" in result.reason


def test_a_record_takes_one_battle_and_names_its_file(tmp_path):
    (tmp_path / "one.zip").write_bytes(zipped({"a.log": TEXT}))
    assert BattleRecord.from_file(tmp_path / "one.zip").winner == "p1"
    (tmp_path / "two.zip").write_bytes(zipped({"a.log": TEXT, "b.log": TEXT}))
    with pytest.raises(FormatError, match=r"two\.zip: .*exactly one"):
        BattleRecord.from_file(tmp_path / "two.zip")


def test_a_bad_member_is_named_and_the_others_land(tmp_path):
    deep = TEXT.encode()
    for _ in range(archives.MAX_LAYERS):
        deep = gzip.compress(deep)
    members = {"a.log": TEXT, "b.log.json": "", "c.gz": gzip.compress(TEXT.encode())[:-30], "d.gz": deep}
    first, second, *rejected = read(tmp_path, zipped(members))
    assert (first.metadata["member"], second.metadata["side"]) == ("a.log", "p2")
    causes = {"b.log.json": "holds no battle", "c.gz": "cut off", "d.gz": "layers"}
    for result, (name, cause) in zip(rejected, causes.items(), strict=True):
        assert isinstance(result, Rejected) and result.source.endswith(name) and cause in result.reason


WORDS = [
    "",
    "p1a: Garchomp",
    "p2b: X",
    "p1: Blissey",
    "p3a: Y",
    "0/0",
    "1/1",
    "9" * 30,
    "-1",
    "[from] x",
    "Zoroark",
]


@settings(max_examples=250)
@given(st.sampled_from([logs.singles, logs.vgc]), st.booleans(), st.data())
def test_a_damaged_log_gives_an_episode_or_a_format_error(full, make, as_replay, data):
    log = make()
    for _ in range(data.draw(st.integers(1, 3))):
        at, other = (data.draw(st.integers(0, len(log["log"]) - 1)) for _ in range(2))
        parts = log["log"][at].split("|")
        parts[data.draw(st.integers(0, len(parts) - 1))] = data.draw(st.sampled_from(WORDS))
        log["log"][at] = data.draw(st.sampled_from(["", "|".join(parts), log["log"][other]]))
    try:
        battle = BattleRecord.from_lines(log["log"]) if as_replay else logs.record(log)
        episodes = [to_episode(battle, side, full) for side in ("p1", "p2")]
    except FormatError:
        return
    for episode in episodes:
        assert np.isfinite(episode["states"]).all()
        assert episode["action_masks"].any(axis=1).all()
