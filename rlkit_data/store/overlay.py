"""Adding or replacing fields of a whole dataset without rewriting its states."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rlkit_data.episode import Episode, build_episode
from rlkit_data.episode.conforming import conform
from rlkit_data.errors import FormatError
from rlkit_data.progress import progress_bar
from rlkit_data.store.manifest import Commit, SegmentLine, existing_revisions
from rlkit_data.store.record import Record
from rlkit_data.store.segment import Segment
from rlkit_data.store.segment_writer import write_segment
from rlkit_data.store.snapshot import Snapshot
from rlkit_data.store.storage import Location, open_storage
from rlkit_data.store.transaction import Draft, Transaction
from rlkit_schemas import Schema
from rlkit_schemas.fields import root


def set_fields(
    path: Location,
    compute: Callable[[Episode], Mapping[str, Any]],
    *,
    message: str = "",
    storage_options: Mapping[str, Any] | None = None,
) -> int:
    """Commit a revision in which every episode has the fields that `compute` returns for it.

        set_fields(path, lambda episode: {"rewards": shaped(episode), "raw_rewards": episode["rewards"]})

    Episodes keep their ids, and get new returns and content hashes. Returns the new revision.
    """
    storage = open_storage(path, storage_options)
    existing_revisions(storage)
    with Transaction(storage) as transaction:
        manifest = transaction.commit(_Overlay(transaction, compute, message).draft)
    assert manifest is not None
    return manifest.revision


class _Overlay:
    def __init__(
        self, transaction: Transaction, compute: Callable[[Episode], Mapping[str, Any]], message: str
    ) -> None:
        self.transaction, self.compute, self.message = transaction, compute, message
        self.names: set[str] = set()
        self.schema: Schema | None = None
        self.written: dict[str, SegmentLine] = {}  # A lost race leaves only the new segments to do.

    def draft(self, head: Snapshot | None) -> Draft:
        assert head is not None
        with progress_bar(head.manifest.episodes, "setting fields", " episodes") as bar:
            for segment in head.segments:
                if segment.line.id not in self.written:
                    self.written[segment.line.id] = self._write(segment, head.manifest.schema)
                bar.update(segment.line.episodes)
        assert self.schema is not None
        lines = [self.written[segment.line.id] for segment in head.segments]
        return Draft(Commit("set-fields", self.message or ", ".join(sorted(self.names))), self.schema, lines)

    def _write(self, segment: Segment, schema: Schema) -> SegmentLine:
        storage, records = self.transaction.storage, []
        for number, source in enumerate(segment.sources):
            old = segment.episode(number)
            try:
                records.append(Record.of(self._changed(old, schema), source))
            except FormatError as error:
                raise FormatError(f"{storage.url}: episode {old.episode_id}: {error}") from None
        return write_segment(storage, self.transaction.id, records, segment, {*self.names, "truncations"})

    def _changed(self, old: Episode, schema: Schema) -> Episode:
        fields = {name: steps for name, steps in old.items() if name != "dones"}
        # Fields that `compute` does not return are not stored again, so it must not change them in place.
        new = dict(self.compute(replace(copy.deepcopy(old), schema=schema)))
        self.names = self.names or set(new)
        if not new or set(new) != self.names or self.names & {"states", "dones"}:
            raise FormatError(
                f"`compute` returned {sorted(new)}. Return the same fields for every episode, "
                "and neither 'states' nor 'dones'."
            )
        episode = build_episode(fields | new, old.metadata, old.final_state)
        if self.schema is None:
            specs = conform(episode, None)[1].fields
            kept = {path: spec for path, spec in schema.fields.items() if root(path) not in self.names}
            self.schema = replace(schema, fields=kept | {p: s for p, s in specs.items() if p not in kept})
        episode, self.schema = conform(episode, self.schema)
        return replace(episode, episode_id=old.episode_id)
