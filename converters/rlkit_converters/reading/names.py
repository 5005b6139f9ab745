"""From a dict with a source's own key names to an episode. Every decision is reported as a `Note`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rlkit_data.converter import Note
from rlkit_data.episode import ACTION_FIELDS, BATCH_KEYS, END_FLAGS, STANDARD_FIELDS, Episode, build_episode
from rlkit_data.episode.arrays import as_numeric, as_steps, step_count
from rlkit_data.errors import FormatError

ALIASES = {
    "states": ("observations", "observation", "obs", "state"),
    "actions": ("action", "acts", "act"),
    "teacher_actions": ("teacher_action", "expert_actions", "expert_action"),
    "rewards": ("reward", "rews", "rew"),
    "terminations": ("terminals", "terminal", "terminated", "terminateds", "termination", "is_terminal"),
    "truncations": ("timeouts", "timeout", "truncated", "truncateds", "truncation", "time_outs"),
    "dones": ("done", "is_done", "is_last", "episode_terminals"),
    "action_masks": ("action_mask", "legal_action_mask", "legal_masks", "legal_mask", "masks"),
    "game_states": ("game_state",),
    "next_states": ("next_observations", "next_observation", "next_obs", "next_state"),
    "final_state": ("final_observation", "final_obs", "terminal_observation"),
}
"""For each of our names, the keys that mean it, in order of preference and in any letter case."""

_DROPPED = "dropped '{}', as asked"
UNCHAINED = "the next states are not the states one step on, so they give no final state"


def key_for(
    name: str, record: Mapping[Any, Any], renames: Mapping[str, str], aliases: Sequence[str] = ()
) -> Any:
    """The key of `record` that holds one of our names, or None."""
    if mapped := [key for key in record if renames.get(key) == name]:
        return mapped[0]
    free = [key for key in record if isinstance(key, str) and key not in renames and record[key] is not None]
    for alias in (name, *ALIASES.get(name, aliases)):
        for key in sorted(free, key=lambda key: key != alias):
            if key.lower() == alias:
                return key
    return None


def names_an_episode(keys: Iterable[str]) -> bool:
    """Whether these keys are known to mean states and actions."""
    record = dict.fromkeys(keys, True)
    return bool(key_for("states", record, {})) and any(key_for(name, record, {}) for name in ACTION_FIELDS)


def required_keys(record: Mapping[Any, Any], renames: Mapping[str, str]) -> tuple[str, str]:
    """The keys of the states and of the actions."""
    states = key_for("states", record, renames)
    actions = next(filter(None, (key_for(name, record, renames) for name in ACTION_FIELDS)), None)
    if not (states and actions):
        raise missing_key("actions" if states else "states", record)
    return states, actions


def dropped(keys: Iterable[str], renames: Mapping[str, str]) -> list[Note]:
    """For a converter that leaves the keys unread which `--map KEY=` drops."""
    return [Note(_DROPPED.format(key)) for key in keys if renames.get(key) == ""]


def missing_key(name: str, keys: Iterable[Any]) -> FormatError:
    found = ", ".join(map(str, list(keys)[:20])) or "none"
    return FormatError(f"no key holds the {name} (keys: {found}). Name it with --map KEY={name}.")


def read_record(
    record: Mapping[Any, Any], renames: Mapping[str, str], metadata: Mapping[Any, Any] | None = None
) -> Iterator[Note | Episode]:
    """The notes, then the episode. Values with one row a step become fields, and the rest metadata.

    Raises:
        FormatError: before anything is yielded.
    """
    notes: list[str] = []
    values = _renamed(record, renames, notes)
    action_name = next((name for name in ACTION_FIELDS if name in values), None)
    for name, found in (("states", "states" in values), ("actions", action_name)):
        if not found:
            raise missing_key(name, record)
    length = step_count(values[action_name]) or 0
    one_more = step_count(values["states"]) == length + 1
    final_state = values.pop("final_state", None)
    if final_state is None and not one_more and "next_states" in values:
        final_state = _final_state(values, notes)
    fields, extras = {}, dict(metadata or {})
    for key, value in values.items():
        count = step_count(value) if isinstance(key, str) and key and _has_text_keys(value) else None
        name = f"source_{key}" if key in BATCH_KEYS else key
        if key in END_FLAGS and count is None and isinstance(value, int | np.integer | np.bool_):
            fields[key] = [False] * (length - 1) + [value]  # One flag for the whole episode.
        elif (
            one_more and count == length + 1 and key not in ("states", "rewards", *ACTION_FIELDS, *END_FLAGS)
        ):
            fields[name], extras[f"final_{key}"] = _rows(value, slice(-1)), last_row(value)
            notes.append(f"kept the last row of '{key}' as metadata 'final_{key}'")
        elif count == length or (key in STANDARD_FIELDS and value is not None):
            fields[name] = value
        else:
            extras[key] = value
            notes.append(f"kept '{key}' as metadata, as it does not have one row a step")
        if name != key and name in fields:
            if name in values:
                raise FormatError(f"'{key}' is a batch key and '{name}' is taken. Use --map {key}=NAME.")
            notes.append(f"renamed '{key}' to '{name}', as batches use that name")
    if "rewards" not in fields:
        notes.append("found no rewards and stored zeros; --map KEY=rewards names them")
    if not any(flag in fields for flag in END_FLAGS):
        notes.append("found no end flags, so episodes count as truncated; --map KEY=dones names them")
    episode = build_episode(fields, extras, final_state)
    yield from map(Note, notes)
    yield episode


def _renamed(record: Mapping[Any, Any], renames: Mapping[str, str], notes: list[str]) -> dict[Any, Any]:
    names = {key: renames[key] for key in record if key in renames}
    for name in ALIASES:
        key = key_for(name, record, renames)
        if key is not None and key not in names and _can_be(name, key, record[key]):
            names[key] = name
    values: dict[Any, Any] = {}
    for key, value in record.items():
        name = names.get(key, key)
        if key in names and not name:
            notes.append(_DROPPED.format(key))
        elif name in values:
            if value is not None and values[name] is not None:
                raise FormatError(f"two keys would be named '{name}'. Rename one with --map {name}=NAME.")
            values[name] = values[name] if value is None else value
        else:
            values[name] = value
        if name and name != key:
            notes.append(f"renamed '{key}' to '{name}'")
    return values


def _can_be(name: str, key: str, value: Any) -> bool:
    """Whether a value suits the meaning that its key suggests."""
    if key.lower() == "masks":  # With one column it marks padding or ends, not legal actions.
        masks = as_numeric(value)
        is_table = masks is not None and masks.ndim == 2 and masks.shape[1] > 1
        return is_table and bool(np.isin(np.asarray(masks), (0, 1)).all())
    if name in END_FLAGS:
        return step_count(value) is not None or isinstance(value, bool | np.bool_)
    return name == "final_state" or isinstance(value, Mapping) or step_count(value) is not None


def _final_state(values: dict[Any, Any], notes: list[str]) -> Any:
    """The last of `next_states`, which are then dropped, if the others only repeat `states`."""
    try:
        states, following = (as_steps("states", values[name]) for name in ("states", "next_states"))
    except FormatError:
        return None
    if states.keys() != following.keys() or not all(
        np.array_equal(states[path][0][1:], following[path][0][:-1], equal_nan=True) for path in states
    ):
        notes.append(UNCHAINED)
        return None
    notes.append("stored the next states as one final state, as the others repeat the states")
    return last_row(values.pop("next_states"))


def last_row(steps: Any) -> Any:
    return _rows(steps, -1)


def _rows(steps: Any, index: int | slice) -> Any:
    if isinstance(steps, Mapping):
        return {key: _rows(value, index) for key, value in steps.items()}
    return steps[index] if len(steps) else None


def _has_text_keys(value: Any) -> bool:
    if not isinstance(value, Mapping) or step_count(value) is None:
        return True
    return all(isinstance(key, str) and key and _has_text_keys(item) for key, item in value.items())
