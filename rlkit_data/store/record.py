"""An episode in its stored form, with its row of the episode table."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import xxhash

from rlkit_data.episode import Episode
from rlkit_data.episode.arrays import is_regular
from rlkit_data.errors import FormatError
from rlkit_data.store import irregular
from rlkit_data.store.segment import Segment, Source
from rlkit_schemas.fields import flatten

_COLUMNS = ("id", "content_hash", "length", "return", "terminated", "has_final_state")


@dataclass(frozen=True)
class Record:
    """An episode as it will be stored, sharing no memory with the caller's.

    Attributes:
        fields: by path, an array or the encoding of an irregular field.
        row: its entry in the episode table.
    """

    fields: Mapping[str, np.ndarray | bytes]
    final_state: Mapping[str, np.ndarray]
    metadata: bytes
    row: Mapping[str, Any]
    source: Source | None

    @classmethod
    def of(cls, episode: Episode, source: Source | None = None) -> "Record":
        """`episode` must have been fitted to the dataset's schema."""
        fields = {
            path: np.array(steps, order="C") if is_regular(steps) else _encoded(f"field '{path}'", steps)
            for path, steps in flatten(episode.fields).items()
            if path != "dones"
        }
        has_final = episode.final_state is not None
        final = flatten({"states": episode.final_state}) if has_final else {}
        final = {path: np.array(row)[None] for path, row in final.items()}
        with np.errstate(over="ignore"):
            total = float(episode["rewards"].sum(dtype=np.float64))
        if not abs(total) < 1e290:  # Leaves room to sum over episodes.
            raise FormatError("field 'rewards' is too large to be summed. Scale it down.")
        row = {
            "id": episode.episode_id or uuid.uuid4().hex,
            "content_hash": _content_hash(fields, final),
            "length": episode.num_steps,
            "return": total,
            "terminated": bool(episode["terminations"][-1]),
            "has_final_state": has_final,
        }
        return cls(fields, final, _encoded_metadata(episode.metadata), row, source)

    @classmethod
    def stored(cls, segment: Segment, number: int) -> "Record":
        """An episode as a segment holds it, to be stored again without being decoded or hashed."""
        fields: dict[str, np.ndarray | bytes] = {}
        for path, field in segment.fields.items():
            if number not in field.absent:
                rows = segment.rows(field, number)
                fields[path] = rows if field.ends is None else rows.tobytes()
        row = {column: segment.table[column][number] for column in _COLUMNS}
        metadata = _encoded("the metadata", segment.metadata[number])
        return cls(fields, segment.final_rows(number), metadata, row, segment.sources[number])

    @cached_property
    def size(self) -> int:
        parts = [*self.fields.values(), *self.final_state.values(), self.metadata]
        return sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)


def _encoded(what: str, value: Any) -> bytes:
    try:
        return irregular.encode(value)
    except FormatError as error:
        raise FormatError(
            f"{what} cannot be stored: {error}. Use numbers, text, arrays, lists and dicts, or leave it out."
        ) from None


def _encoded_metadata(metadata: Mapping[Any, Any]) -> bytes:
    """The episodes of one file often have the same, which is worth encoding only once."""
    if all(type(key) is str and type(value) in (str, int) for key, value in metadata.items()):
        return _encoded_pairs(tuple(metadata.items()))
    return _encoded("the metadata", dict(metadata))


@lru_cache(maxsize=1)
def _encoded_pairs(pairs: tuple[tuple[str, str | int], ...]) -> bytes:
    return _encoded("the metadata", dict(pairs))


@lru_cache(maxsize=1 << 14)
def _heading(path: str, dtype: str, shape: tuple[int, ...]) -> bytes:
    """An irregular field has no `dtype`."""
    return json.dumps(
        [path, np.dtype(dtype).name if dtype else "irregular", shape], separators=(",", ":")
    ).encode()


def _content_hash(fields: Mapping[str, np.ndarray | bytes], final_state: Mapping[str, np.ndarray]) -> str:
    hasher = xxhash.xxh3_128()
    for path, part in [*sorted(fields.items()), *sorted(final_state.items())]:
        kind, shape = ("", (len(part),)) if isinstance(part, bytes) else (part.dtype.str, part.shape)
        hasher.update(_heading(path, kind, shape))
        hasher.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
    return hasher.hexdigest()
