"""What the converters of whole datasets share: reading many episodes, of which one may be bad."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rlkit_converters.reading.names import UNCHAINED, key_for, last_row, read_record
from rlkit_data.converter import Note, Rejected
from rlkit_data.episode import Episode
from rlkit_data.episode.arrays import is_regular
from rlkit_data.errors import FormatError
from rlkit_schemas import ActionSpace, Discrete, Schema

Part = TypeVar("Part")
Items = Iterator[Episode | Rejected | Note]


def read_each(
    path: Path, parts: Iterable[tuple[object, Part]], read: Callable[[Part], Iterable[Episode | Note]]
) -> Items:
    """Read each named part of a file. One that fails is rejected as FILE#NAME, and the others go on."""
    empty = True
    for name, part in parts:
        empty = False
        try:
            yield from list(read(part))
        except FormatError as error:
            yield Rejected(f"{path}#{name}", str(error))
    if empty:
        raise FormatError("it holds no steps. Log or export it again.")


def read_episode(
    record: Mapping[str, Any],
    renames: Mapping[str, str],
    metadata: Mapping[str, Any] | None = None,
    space: ActionSpace | None = None,
) -> Iterator[Episode | Note]:
    """Like `read_record`, for formats that define their next states and follow Gymnasium's conventions."""
    *notes, episode = read_record(record, renames, metadata)
    assert isinstance(episode, Episode)
    if Note(UNCHAINED) in notes and _alike(episode["states"], following := episode["source_next_states"]):
        notes.remove(Note(UNCHAINED))
        episode = replace(episode, final_state=last_row(following))
    for group in ("states", "infos"):
        if "action_masks" not in episode and (masks := _masks_in(episode, group, space)) is not None:
            notes.append(Note(f"took 'action_masks' from the mask in '{group}'"))
            episode = replace(episode, fields={**episode, "action_masks": masks})
    infos = episode.get("infos")
    advice = infos.get("teacher_actions") if isinstance(infos, Mapping) else None
    if _alike(episode["actions"], advice) and not key_for("teacher_actions", record, renames):
        notes.append(Note("took 'teacher_actions' from 'infos'"))
        episode = replace(episode, fields={**episode, "teacher_actions": advice})
    yield from notes
    yield episode if space is None else replace(episode, schema=Schema({}, space))


def _alike(ours: Any, other: Any) -> bool:
    if isinstance(ours, Mapping):
        same_keys = isinstance(other, Mapping) and ours.keys() == other.keys()
        return same_keys and all(_alike(ours[key], other[key]) for key in ours)
    return is_regular(other) and (other.shape, other.dtype) == (ours.shape, ours.dtype)


def _masks_in(episode: Episode, group: str, space: ActionSpace | None) -> np.ndarray | None:
    """A table of zeros and ones, named like a mask, with a column for each action."""
    members, actions = episode.get(group), episode["actions"]
    if not isinstance(members, Mapping) or actions.ndim != 1 or actions.dtype.kind not in "iu":
        return None
    masks: Any = members.get(key_for("action_masks", members, {}))
    if not is_regular(masks) or masks.ndim != 2 or not np.isin(masks, (0, 1)).all():
        return None
    if space is None:
        fits = actions.min() >= 0 and actions.max() < masks.shape[1]
    else:
        fits = isinstance(space, Discrete) and (space.start, space.n) == (0, masks.shape[1])
    return masks.astype(bool) if fits else None
