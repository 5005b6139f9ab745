import os

import pytest

from rlkit_data.store import marks, segment_writer
from rlkit_data.store.storage import claims, remote

_written = {}


class RememberingGroup(segment_writer._Group):
    """Zarr takes most of a trial's time, and thousands of trials write the same few arrays."""

    def add(self, name, rows):
        key = name, rows.dtype.str, rows.shape, rows.tobytes()
        if key not in _written:
            before = set(self._files)
            entry = super().add(name, rows)
            _written[key] = entry, {path: self._files[path] for path in self._files.keys() - before}
        entry, files = _written[key]
        self._files.update(files)
        return {**entry, "path": f"{self.id}/{name}"}


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    """No waiting: a rival runs inside one of our calls, so neither could ever outwait the other."""
    monkeypatch.setattr(segment_writer, "_Group", RememberingGroup)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(remote, "RETRY_PAUSES", (0,))
    monkeypatch.setattr(remote, "RENAMED_CLAIM_SECONDS", 0)
    monkeypatch.setattr(claims, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(marks, "TURN_SECONDS", 0)
    yield
    _written.clear()
