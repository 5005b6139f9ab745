"""Random histories of one dataset, against a plain list of episodes for each revision."""

import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from rlkit_data import DatasetWriter, compact, convert, diff, gc, load_dataset, merge, set_fields, verify
from rlkit_data.errors import DatasetNotFoundError, FormatError
from rlkit_data.store import appending, compaction, segment_writer
from tests.soak import effort
from tests.store.search.episodes import Row, append, contents, save
from tests.store.search.stores import PREFIXES

pytestmark = pytest.mark.soak

FULL = 4  # episodes in a segment
FOLDERS, NAMES = ("a", "b"), ("0.npz", "1.npz")


class Entry(NamedTuple):
    """An episode, and for a converted one its folder, name and time limit."""

    row: Row
    file: tuple[str, str] | None = None
    limit: int | None = None


class History(RuleBasedStateMachine):
    """The dataset's path reads as a pattern, which matches a bystander."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.stack = contextlib.ExitStack()
        self.stack.callback(shutil.rmtree, self.folder)
        self.numbers = itertools.count()
        self.revisions, self.ids, self.readers, self.files = {}, {}, [], {}
        self.writer, self.pending = None, []

    def teardown(self):
        self.stack.close()

    @property
    def latest(self):
        return self.revisions[max(self.revisions)] if self.revisions else []

    def committed(self, revision, entries):
        assert revision == max(self.revisions, default=0) + 1
        self.revisions[revision] = entries

    def fresh(self, count, advice=0):
        return [Row(next(self.numbers), advice=advice) for _ in range(count)]

    def segments(self):
        manifest = load_dataset(self.url)._view.snapshot.manifest
        return {line.id: line.episodes for line in manifest.segments}

    @initialize(store=st.sampled_from(list(PREFIXES)), size=st.sampled_from([1, 3, 7 * FULL]))
    def start(self, store, size):
        self.url, self.bystander = (f"{PREFIXES[store]}{self.folder}/{name}" for name in ("run[1]", "run1"))
        append(self.bystander, [Row(-1)])
        new = self.fresh(size)
        self.committed(append(self.url, new), list(map(Entry, new)))
        for folder, name in itertools.product(FOLDERS, NAMES):
            self.edit(folder, name)
        for folder in FOLDERS if size == 3 else ():
            self.convert(folder, None)

    @rule(count=st.integers(1, 5), advice=st.sampled_from([0, 0, 0, 1]))
    def write(self, count, advice):
        new, before = self.fresh(count, advice), self.segments()
        self.committed(append(self.url, new), self.latest + list(map(Entry, new)))
        written = sum(size for name, size in self.segments().items() if name not in before)
        assert written <= count + FULL, "a commit costs what it adds, and a segment at most"

    @rule(index=st.integers(0, 100), times=st.integers(1, 2))
    def write_a_stored_episode_again(self, index, times):
        index %= len(self.latest)
        dataset = load_dataset(self.url)
        assert dataset[index] == dataset[index]
        with DatasetWriter(self.url) as writer:
            for _ in range(times):
                writer.add(dataset[index])
        self.committed(writer.revision, self.latest + [Entry(self.latest[index].row)] * times)

    @rule(commit=st.booleans())
    def go_on_with_a_writer_that_stays_open(self, commit):
        if self.writer is None:
            self.writer = self.stack.enter_context(DatasetWriter(self.url, segment_bytes=1))
        for row in self.fresh(2):
            self.writer.add(row.fields())
            self.pending.append(Entry(row))
        if commit:
            self.committed(self.writer.commit(), self.latest + self.pending)
            self.pending = []

    @rule(folder=st.sampled_from(FOLDERS), name=st.sampled_from(NAMES))
    def edit(self, folder, name):
        (self.files[folder, name],) = self.fresh(1)
        save(self.folder / folder / name, self.files[folder, name])

    def converted(self, folder, limit):
        files = [(folder, name) for name in NAMES]
        return [Entry(self.files[file]._replace(truncated=bool(limit)), file, limit) for file in files]

    @rule(folder=st.sampled_from(FOLDERS), limit=st.sampled_from([None, 2]))
    def convert(self, folder, limit):
        stored = {entry.row.number for entry in self.latest if entry.file}
        new = [entry for entry in self.converted(folder, limit) if entry.row.number not in stored]
        report = convert(self.folder / folder, self.url, converter="npz", time_limit=limit, workers=1)
        assert (report.episodes, report.skipped) == (len(new), len(NAMES) - len(new))
        if new:
            self.committed(report.revision, self.latest + new)

    @rule(folder=st.sampled_from(FOLDERS), limit=st.sampled_from([None, 2]))
    def replace(self, folder, limit):
        """Only where the folder has something to renew: else --replace means the other folder's files."""

        def key(entry):
            return entry.file, entry.row.number, entry.limit

        wanted = self.converted(folder, limit)
        own = [entry for entry in self.latest if entry.file and entry.file[0] == folder]
        new = [entry for entry in wanted if key(entry) not in map(key, own)]
        if not (own and new):
            return
        kept = [entry for entry in self.latest if entry not in own or key(entry) in map(key, wanted)]
        options = {"converter": "npz", "time_limit": limit, "replace": True, "workers": 1}
        self.committed(convert(self.folder / folder, self.url, **options).revision, kept + new)
        assert convert(self.folder / folder, self.url, **options).revision is None

    @rule(reward=st.sampled_from([1.0, 2.0]))
    def set_rewards(self, reward):
        revision = set_fields(self.url, lambda episode: {"rewards": np.full(2, reward)})
        self.committed(revision, [e._replace(row=e.row._replace(reward=reward)) for e in self.latest])

    @rule(action=st.sampled_from([2, 3]))
    def set_actions(self, action):
        aliased = {entry.row.action == entry.row.advice for entry in self.latest}
        with pytest.raises(FormatError) if len(aliased) > 1 else contextlib.nullcontext():
            revision = set_fields(self.url, lambda episode: {"actions": np.full(2, action)})
            change = {"action": action} | ({"advice": action} if True in aliased else {})
            self.committed(revision, [e._replace(row=e.row._replace(**change)) for e in self.latest])

    @rule(count=st.integers(1, 3))
    def merge(self, count):
        new, other = self.fresh(count), self.folder / f"other{next(self.numbers)}"
        append(other, new)
        merged = merge([load_dataset(self.url)[:2], other, other], self.url)
        self.committed(merged.revision, self.latest + list(map(Entry, new)))
        assert merge([other], self.url).revision is None

    @rule()
    def compact(self):
        if revision := compact(self.url):
            self.committed(revision, self.latest)
            assert not diff(load_dataset(self.url, revision - 1), load_dataset(self.url))
            assert self.episode_ids(revision) == self.ids[revision - 1]

    @rule(keep=st.sampled_from([None, 1, 1, 2]))
    def gc(self, keep):
        expired = sorted(self.revisions)[:-keep] if keep else []
        assert gc(self.url, keep=keep).revisions == expired
        for revision in expired:
            del self.revisions[revision]
            with pytest.raises(DatasetNotFoundError):
                load_dataset(self.url, revision)
        self.ids.clear()
        assert not verify(self.url).damage and contents(self.bystander) == [Row(-1)]

    @rule()
    def reopen(self):
        self.readers.append((load_dataset(self.url), self.latest))

    @precondition(lambda self: self.readers)
    @rule()
    def read_what_was_opened_earlier(self):
        dataset, entries = self.readers.pop(0)
        try:
            assert list(map(Row.of, dataset)) == [entry.row for entry in entries]
        except DatasetNotFoundError:
            assert dataset.revision not in self.revisions

    def episode_ids(self, revision):
        return load_dataset(self.url, revision).episodes["episode_id"].to_list()

    @invariant()
    def every_live_revision_is_its_list(self):
        """CI reads a revision when it is new and after each `gc`, which alone deletes."""
        assert load_dataset(self.url).revision == max(self.revisions)
        for revision, entries in self.revisions.items():
            if revision not in self.ids or effort(False, True):
                episodes = list(load_dataset(self.url, revision))
                assert list(map(Row.of, episodes)) == [entry.row for entry in entries]
                ids = [episode.episode_id for episode in episodes]
                assert self.ids.setdefault(revision, ids) == ids and len(set(ids)) == len(ids)


def test_any_history_leaves_every_revision_as_a_plain_list_would(monkeypatch):
    for module in (appending, compaction, segment_writer):
        monkeypatch.setattr(module, "SEGMENT_EPISODES", FULL)
    search = settings(max_examples=effort(14, 200), stateful_step_count=effort(12, 25))
    run_state_machine_as_test(History, settings=search)
