"""Keys outside the usual spellings, such as `obs_buf` or `s`, and Dreamer's key for each part of a state.

They count only where the usual ones do not give states and actions, or in the attributes of an object.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import ALIASES, SIGNS, actions_key, find_keys

NAME, QUESTION = "other names", None

NEXT_STATES = (
    *("new_obs", "obs_next", "next_s", "state_next", "states_next", "new_state", "new_states"),
    *("new_observation", "new_observations", "observation_next", "observations_next", "next_obses"),
    *("obs2", "obs_tp1", "state2", "s2", "s_", "s_next", "s_prime", "state_", "states_"),
)
_LOOSE = {
    "states": ("s", "o", "ob", "obses", "obs1", "state0", "cur_state", "current_state"),
    "actions": ("a", "acs", "ac"),
    "rewards": ("r",),
    "dones": ("d",),
    "next_states": (*NEXT_STATES, "next_ob"),
    "lengths": ("len",),
}
_NAMES = {
    alias: name
    for name, aliases in (ALIASES | {key: SIGNS[key] for key in ("lengths", "not_dones")}).items()
    for alias in (name, *aliases, *_LOOSE.get(name, ()))
    if name != "action_masks"
}
_STEM = re.compile(
    r"_*(?:expert_)?(.*?)(?:_(?:buf|buffer|memory|mem|batch|list|array|all|t|b(?:_t)?(?:_d.)?))?"
)
_BESIDE_DREAMERS_STATES = re.compile(r"log[_/].*|(dyn|enc|dec)/.*|stepid|id|reset|consec|logprob")


def read(log: Log) -> list[Log] | None:
    if "states" in log.keys and actions_key(log.keys) is not None and not log.is_object:
        return None
    keys = loose_keys(log.values, log)
    if actions_key(keys) is None:
        return None
    if names := {key: name for name, key in keys.items() if name not in log.keys and key in log.values}:
        log = log.renamed(names)
    if "states" not in log.keys and (parts := _dreamers_states(log.values, keys)):
        log.note(f"took the states from {', '.join(map(repr, parts))}")
        states = log.values[parts[0]] if len(parts) == 1 else {key: log.values[key] for key in parts}
        sources = {**log.sources, "states": ", ".join(parts)}
        return [replace(log.without(*parts).assigned(states=states), sources=sources)]
    return [log] if names and "states" in log.keys else None


def loose_keys(record: Mapping[Any, Any], log: Log) -> dict[str, Any]:
    """Like `find_keys`, with these spellings for the names that it does not find."""
    return _loose_keys(record, log.options.renames)


def names_a_log(keys: Iterable[str]) -> bool:
    """Whether some layout knows the states and the actions among these keys."""
    record = dict.fromkeys(keys, True)
    found = _loose_keys(record, {})
    has_states = "states" in found or "next" in record or _dreamers_states(record, found)
    return "_meta" in record or (actions_key(found) is not None and bool(has_states))


def _loose_keys(record: Mapping[Any, Any], renames: Mapping[str, str]) -> dict[str, Any]:
    keys = find_keys(record, renames)
    taken = set(keys.values())
    for key, value in record.items():
        if isinstance(key, str) and key not in taken and key not in renames and value is not None:
            stem = _STEM.fullmatch(key.lower())
            if name := stem and _NAMES.get(stem[1]):
                keys.setdefault(name, key)
    return keys


def _dreamers_states(record: Mapping[Any, Any], keys: Mapping[str, Any]) -> list[str]:
    if not ("is_first" in record or {"discount", "image"} <= record.keys()):
        return []
    free = (key for key in record if isinstance(key, str) and key not in keys.values())
    return [key for key in free if not _BESIDE_DREAMERS_STATES.fullmatch(key)]
