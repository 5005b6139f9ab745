"""The reader of tables in text files, and the CSV writer."""

import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit_data.delimited import open_table, table, write_csv
from rlkit_data.errors import FormatError, RlkitError

PLAIN = "id,level,ok,note\n1,1234.5,true,café\n2,-0.125,false,b c\n3,,true,d\n"
ROWS = [(1, 1234.5, True, "café"), (2, -0.125, False, "b c"), (3, None, True, "d")]
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
HEADER, BODY = PLAIN.split("\n", 1)

SAME = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "padded": PLAIN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": PLAIN.replace("1234.5", '"1234,5"').replace("-0.125", '"-0,125"'),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "typographic minus": PLAIN.replace("-", "\u2212"),
    "declared separator": "sep=:\n" + PLAIN.replace(",", ":"),
    "declared separator outside ASCII": "sep=§\n" + PLAIN.replace(",", "§"),
    "spaces before quotes": PLAIN.replace(",b c", ', "b c"'),
    "padded joined files": PLAIN.replace("\n2", f"\n{HEADER}\n2").replace(",", ", "),
    "title": "Run 7, March\n\n" + PLAIN,
    "padded details": "Export,,,\nRows,3,,\n,,,\n" + PLAIN,
    "group names": "keys,keys,rest,rest\n" + PLAIN,
    "units": f"{HEADER}\n,mm,,\n{BODY}",
    "no units": f"{HEADER}\n-,-,-,-\n{BODY}",
    "full units": f"{HEADER}\n[1],mm,flag,text\n{BODY}",
    "commented header": "# " + PLAIN,
    "blank rows": PLAIN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "joined files": PLAIN.replace("\n2", f"\n\ufeff{HEADER}\n2"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "missing as a word": PLAIN.replace(",,", ",N/A,"),
    "capitals": PLAIN.replace("true", "TRUE"),
    "fenced": f"```csv\n{PLAIN}```\n",
    "old mac": PLAIN.replace("\n", "\r"),
    "windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    **{name: PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32")},
    "gzip": gzip.compress(PLAIN.encode()),
}


def opened(tmp_path, content, **options):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_table(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("form", SAME)
def test_every_way_to_save_a_table_reads_the_same(tmp_path, form):
    frame = opened(tmp_path, SAME[form]).read()
    assert frame.schema == {"id": pl.Int64, "level": pl.Float64, "ok": pl.Boolean, "note": pl.String}
    assert frame.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("  1.5e+00   2\n  3 \t 4\n", ["column_1", "column_2"], [(1.5, 2), (3, 4)]),
        ("# a b\n1,5 2\n# pause\n3 4\n", ["a", "b"], [(1.5, 2), (3, 4)]),
        ('"a b" "c"\n1 2\n', ["a b", "c"], [(1, 2)]),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], [(1.5, 2.5), (3.5, 4.5)]),
        ("Title\n1.5, 2\n3, 4\n", ["column_1", "column_2"], [(1.5, 2), (3, 4)]),
        (",2\n3,4\n5,6\n", ["column_1", "column_2"], [(None, 2), (3, 4), (5, 6)]),
        ("flow rate\n1.5\n2\n", ["flow rate"], [(1.5,), (2,)]),
        ("flow\n1,5\n2,25\n", ["flow"], [(1.5,), (2.25,)]),
        ("1\n2\n", ["column_1"], [(1,), (2,)]),
        ("0\n2.5\n3.5\n", ["column_1"], [(0,), (2.5,), (3.5,)]),
        ("a;b\n1,234;2,345\n", ["a", "b"], [(1.234, 2.345)]),
        ("a;b\n1.234;2.345\n", ["a", "b"], [(1.234, 2.345)]),
        ("T, C;p, bar\n1,5;2,5\n", ["T, C", "p, bar"], [(1.5, 2.5)]),
        ("a,a,,b\n1,2,3,4\n", ["a", "a (2)", "column_3", "b"], [(1, 2, 3, 4)]),
        (",0,1\n0,0.5,1.5\n", ["column_1", "0", "1"], [(0, 0.5, 1.5)]),
        ("0,1,2\n0.5,1.5,1\n", ["0", "1", "2"], [(0.5, 1.5, 1)]),
        ("time,400,410\n1,2,3\n4,5,6\n", ["time", "400", "410"], [(1, 2, 3), (4, 5, 6)]),
        ("a,b\nNA,NA\n1,2\n3,4\n", ["a", "b"], [(None, None), (1, 2), (3, 4)]),
        ('a,*\n"x\n\n""y"",",1\n5" nail,2\n', ["a", "*"], [('x\n\n"y",', 1), ('5" nail', 2)]),
        ("t,x\n2024-01-01 10:00,1\n", ["t", "x"], [("2024-01-01 10:00", 1)]),
        ("id,x\n123456789012345678901,1\n", ["id", "x"], [("123456789012345678901", 1)]),
        ("a,b\n", ["a", "b"], []),
    ],
)
def test_headers_and_separators_are_found(tmp_path, content, names, rows):
    frame = opened(tmp_path, content).read()
    assert (frame.columns, frame.rows()) == (names, rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("\n,,\n", "it is empty"),
        (b"PK\x03\x04rest", "workbook"),
        (b"\x93NUMPY\x01\x00", "line 1 holds binary data"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cut off"),
        ("a,b\n1,2\n\n3\n4,5\n6,7\n", "line 4 has 1 cell, but the table has 2"),
        ("a,b,c\n1,2,3\n4,5", "line 3 has 2 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3 opens a quote"),
        ("a,b\n1,#DIV/0!\n3,4\n5,6\n", "line 2, column 'b': '#DIV/0!' is not a number"),
        ("a\n#REF!\n3\n5\n", "line 2, column 'a': '#REF!' is not a number"),
        ("a;b\n1;2,5\n3;about 4\n", "line 3, column 'b': 'about 4' is not a number"),
        ("a;b\n1;2,5\n3;4.5\n", "line 3, column 'b': '4.5' has another decimal mark"),
        ('a,b\n1,"2,500"\n', "line 2, column 'b': '2,500' may have a decimal or a thousands comma"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(tmp_path, content, cause):
    with pytest.raises(FormatError) as caught:
        list(opened(tmp_path, content).numbers())
    assert str(caught.value).startswith(f"{tmp_path / 't.csv'}: ") and cause in str(caught.value)


def test_a_late_cell_decides_the_type_of_every_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BATCH_CELLS", 100)
    found = opened(tmp_path, "a;b\n" + "1;1.000\n" * 400 + "\n0,5;\n")
    values, lines = map(np.concatenate, zip(*found.numbers(), strict=True))
    np.testing.assert_array_equal(values, [[1, 1000]] * 400 + [[0.5, np.nan]])
    assert (found.num_rows, lines[0], lines[-1], len(list(found.batches()))) == (401, 2, 403, 8)


@given(
    st.lists(st.text('ab ,;"\n#é', max_size=6).map("<{}>".format), min_size=1, max_size=20),
    st.sampled_from([",", ";", "\t", " "]),
)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_cells_and_lines_survive_wherever_the_file_is_cut_into_chunks(tmp_path_factory, notes, separator):
    text, lines = io.StringIO(), []
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(["n", "note", "m"])
    notes = [note.replace(" \n", "\n") for note in notes] if separator == " " else notes
    for number, note in enumerate(notes):
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow([number, note, 1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlkit_data.system.text.lines._PIECE_BYTES", 16)
        patch.setattr("rlkit_data.delimited.splitting._CHUNK_CHARACTERS", 1)
        batches = list(opened(tmp_path_factory.mktemp("t"), text.getvalue()).batches())
    assert [note for rows in batches for note in rows.frame["note"]] == notes
    assert [line for rows in batches for line in rows.lines] == lines


@pytest.mark.parametrize(
    ("content", "first", "warning"),
    [
        ('x,valves\n21.500,"0,1"\n22.250,none\n', 21.5, None),
        ('x,a,b\n21.53,"0,1","1,2"\n22.25,none,-\n', 21.53, None),
        (
            "x;valves\n21.500;0,1\n22.250;none\n",
            21.5,
            "read as a decimal mark. Confirm it with --decimal point",
        ),
        ('x,y,valves\n21.500,1.250,"0,1"\n22.250,1.500,2\n', 21.5, "--decimal comma"),
        ("x;version\n21,500;1.5\n22,250;none\n", 21.5, None),
        ("x;y\n21.500;1\n", 21.5, "the '.' in column 'x' may mark decimals or thousands"),
        ("x\ty\n21.500\t1\n", 21.5, "--decimal comma"),
        ("x,y\n21.500,1\n", 21.5, None),
        ("x;y\n21.500;0.250\n", 21.5, None),
        ("x;y\n21.500;0,25\n", 21500, None),
        ("x;y\n2,5;1\nNA;2\n", 2.5, None),
        ('x,y\n21.500,"0,25"\n', 21500, "read as a mark between thousands. Confirm it with --decimal comma"),
        ("x;id\n21,500;1.1\n", 21500, "--decimal comma"),
    ],
)
def test_the_decimal_mark_is_chosen_by_numbers_or_with_a_warning(tmp_path, content, first, warning):
    found = opened(tmp_path, content)
    assert found.read()["x"][0] == first
    assert [warning in text for text in found.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(("decimal", "row"), [("point", (21.5, 2500)), ("comma", (21500, 2.5))])
def test_a_given_decimal_mark_decides(tmp_path, decimal, row):
    found = opened(tmp_path, 'a,b\n21.500,"2,500"\n', decimal=decimal)
    assert (found.read().rows(), found.warnings) == ([row], [])
    with pytest.raises(RlkitError, match="Choose one of point, comma"):
        opened(tmp_path, PLAIN, decimal=",")


def test_labels_stay_as_they_were_written(tmp_path):
    (rows,) = opened(tmp_path, "id,x\n1.1,1.10\n1.10,2\n007,3\nNA,4\n").batches(text=["id"])
    assert rows.frame.rows() == [("1.1", 1.1), ("1.10", 2), ("007", 3), (None, 4)]


def test_written_text_stays_text(tmp_path):
    path = tmp_path / "out.csv"
    write_csv(pl.DataFrame({"=name": ["=1+1", " @x", 'a,"b"', None], "x": [-1.5, 2, 3, 4]}), path)
    written = [["'=name", "x"], ["'=1+1", "-1.5"], ["' @x", "2.0"], ['a,"b"', "3.0"], ["", "4.0"]]
    with pytest.raises(RlkitError, match="exists"):
        write_csv(pl.DataFrame({"x": [1]}), path)
    assert list(csv.reader(path.read_text().splitlines())) == written
    assert list(tmp_path.iterdir()) == [path]
