import sys

import pytest

from rlkit_data.progress import progress_bar


@pytest.fixture
def work(monkeypatch):
    """work(n) does n items of a second each, on a clock of its own."""
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])

    def run(count):
        with progress_bar(count, "reading", " files") as bar:
            for _ in range(count):
                now[0] += 1
                bar.update()

    return run


def test_a_log_gets_ever_fewer_plain_lines_and_a_last_one(work, capsys):
    work(200)
    text = capsys.readouterr().err
    assert text.isascii() and text.endswith("\n") and not {"\r", "\x1b"} & set(text)
    done = [line.split()[2] for line in text.splitlines()]
    assert done == [f"{count}/200" for count in (5, 15, 35, 75, 135, 195, 200)]


def test_short_work_leaves_nothing_in_a_log(work, capsys):
    work(4)
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_one_line_that_is_redrawn(work, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    work(4)
    text = capsys.readouterr().err
    assert text.count("\r") > 1 and text.count("\n") == 1
