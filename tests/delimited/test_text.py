"""From stored bytes to text: encodings and workbooks."""

import datetime
import gzip
import zipfile

import openpyxl
import pytest

from rlkit_data.delimited import open_table
from rlkit_data.errors import FormatError, RlkitError
from rlkit_data.system.text import find_encoding, first_line, numbered_lines

FILLER = "1,ok\n" * 50_000


def written(tmp_path, data):
    (tmp_path / "t").write_bytes(data)
    return tmp_path / "t"


def text_of(path, **options):
    return "".join(line for _, line in numbered_lines(path, **options))


@pytest.mark.parametrize("word", ["Δt", "☆Ann", "°C", "ÄÖÜ", "温度", "😀"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_unicode_is_read_without_a_warning(tmp_path, word, encoding):
    for text in (f"n,{word}\n1,2\n", "n,note\n" + f"1,{word}\n" * 30_000):
        path = written(tmp_path, text.encode(encoding))
        assert text_of(path) == text and find_encoding(path).warning is None


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("last", ["2,café", "2,Åsa Öberg\n" + FILLER], ids=["last byte", "middle"])
def test_a_first_accent_that_comes_late(tmp_path, encoding, last):
    text = f"n,note\n{FILLER}{last}"
    path = written(tmp_path, gzip.compress(text.encode(encoding)))
    assert text_of(path) == text
    assert ["--encoding cp1252" in line for line in open_table(path).warnings] == [True] * (
        encoding != "utf-8"
    )
    assert open_table(path, encoding=encoding).warnings == []


@pytest.mark.parametrize("word", ["運転", "停止中。", "ポケモン、", "±"])
@pytest.mark.parametrize("padding", ["", "0"], ids=["odd", "even"])
def test_shift_jis_is_never_misread_in_silence(tmp_path, word, padding):
    path = written(tmp_path, f"n,mode\n1{padding},{word}\n".encode("shift_jis"))
    try:
        (message,) = open_table(path).warnings
    except FormatError as error:
        message = str(error)
    assert "--encoding" in message
    assert open_table(path, encoding="shift_jis").read()["mode"].to_list() == [word]


def test_a_change_of_encoding_is_refused_at_its_line(tmp_path):
    path = written(tmp_path, f"n,é\n{FILLER}".encode() + "2,é\n".encode("cp1252"))
    with pytest.raises(FormatError, match=r"line 50002 is not in utf_8.*--encoding"):
        text_of(path)


@pytest.mark.parametrize("name", ["klingon", "hex"])
def test_an_encoding_that_does_not_exist(tmp_path, name):
    with pytest.raises(RlkitError, match=f"--encoding is '{name}'"):
        text_of(written(tmp_path, b"a\n"), encoding=name)


def test_lines_before_zero_bytes_are_read_and_long_ones_refused(tmp_path, monkeypatch):
    path = written(tmp_path, b"n,note\n1,ok\n\0\0\0\0")
    assert first_line(path) == "n,note"
    with pytest.raises(FormatError, match="line 3 holds binary data"):
        text_of(path)
    monkeypatch.setattr("rlkit_data.system.text.lines.MAX_LINE_CHARACTERS", 100_000)
    with pytest.raises(FormatError, match="line 2 is longer than 100,000"):
        text_of(written(tmp_path, b"a\n" + b"x" * 100_001 + b"\n"))


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_a_workbook_is_one_more_table(tmp_path):
    day = datetime.datetime(2024, 3, 1, 10)
    rows = [["Run 7"], [], ["x", "ok", "at", "note"], [21.125, True, day, "a, 温度"], [1 / 3, False, day]]
    found = open_table(workbook(tmp_path, log=rows), encoding="shift_jis")
    (batch,) = found.batches()
    assert batch.frame.rows() == [(21.125, True, str(day), "a, 温度"), (1 / 3, False, str(day), None)]
    assert (batch.lines.tolist(), found.warnings) == ([4, 5], [])


def test_a_workbook_that_cannot_be_read_is_to_be_saved_as_csv(tmp_path, monkeypatch):
    with pytest.raises(FormatError, match=r"Excel workbook has the sheets a, b\..*CSV"):
        open_table(workbook(tmp_path, a=[[1]], b=[[2]]))
    with zipfile.ZipFile(tmp_path / "bad.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<")
    with pytest.raises(FormatError, match=r"Excel workbook cannot be read.*CSV"):
        open_table(tmp_path / "bad.xlsx")
    monkeypatch.setattr("rlkit_data.system.text.workbooks.MAX_WORKBOOK_BYTES", 100_000)
    with pytest.raises(FormatError, match="unpacks to over"):
        open_table(workbook(tmp_path, a=[[1]] * 5000))
    with pytest.raises(FormatError, match="too many cells"):
        open_table(workbook(tmp_path, a=[{"XFD": 1}] * 10))
