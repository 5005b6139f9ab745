"""Ctrl-C can come between any two lines, not only in a call to the storage."""

import contextlib
import sys

import pytest

from rlkit_data import DatasetWriter, verify
from rlkit_data.store import appending, marks, segment_writer, transaction, writer
from tests.soak import effort
from tests.store.search.episodes import Row, contents, rows

pytestmark = pytest.mark.soak

FILES = {module.__file__ for module in (appending, marks, segment_writer, transaction, writer)}


def collect(path, stop_at=None):
    """Interrupts the line `stop_at`. Returns the lines that ran, and how many `add` calls returned."""
    lines, added = {}, 0

    def trace(frame, event, argument):
        code = frame.f_code
        if code.co_filename not in FILES or code.co_name in ("write_segment", "_write_field", "name_of"):
            return None
        if event == "line":
            lines[code.co_filename, frame.f_lineno] = code.co_name
            if (code.co_filename, frame.f_lineno) == stop_at:
                raise KeyboardInterrupt
        return trace

    with DatasetWriter(path, segment_bytes=1) as dataset, contextlib.suppress(KeyboardInterrupt):
        dataset.add(Row(0).fields())
        tracer = sys.gettrace()
        sys.settrace(trace)
        try:
            dataset.add(Row(1).fields())
            added = 1
            dataset.commit()
        finally:
            sys.settrace(tracer)
    return lines, added


def test_an_interrupt_at_any_line_neither_loses_nor_doubles_an_episode(tmp_path):
    lines, _ = collect(tmp_path / "clean")
    assert len(lines) > 80
    bookkeeping = ("commit", "finish", "_create", "_conclude")
    for number, (line, function) in enumerate(lines.items()):
        if effort(function in bookkeeping, True):
            _, added = collect(tmp_path / str(number), line)
            assert contents(tmp_path / str(number)) in [rows(0, 1), rows(*range(1 + added))], line
            assert not verify(tmp_path / str(number)).damage, line
