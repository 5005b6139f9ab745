"""From NumPy's arrays by name, be they in one .npz file or in several files, to logs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rlkit_converters.reading.containers.npy import Member
from rlkit_converters.reading.layouts.keys.spellings import loose_keys
from rlkit_converters.reading.log import Log
from rlkit_converters.reading.names import ALIASES, actions_key
from rlkit_converters.reading.nesting import find_logs
from rlkit_data.errors import FormatError


def array_logs(members: Mapping[str, Member], around: Log) -> Iterator[Log | FormatError]:
    """Arrays of objects are pickles, and are read only where the states or the actions are such."""
    keys, trusted = loose_keys(members, around), around.options.trust_pickle
    required = [key for key in (keys.get("states"), actions_key(keys)) if key is not None]
    for key in required:
        if members[key].dtype.kind in "SU":
            raise FormatError(
                f"'{key}' holds text, such as the names of image files. Save the values themselves."
            )
    if not required and any(member.is_pickled for member in members.values()):
        content = {name: m.unpickled(trusted) if m.is_pickled else m for name, m in members.items()}
        yield from find_logs(next(iter(content.values())) if len(content) == 1 else content, around)
        return
    is_pickled = any(members[key].is_pickled for key in required)
    wanted = {key for name, key in keys.items() if name in ALIASES and is_pickled}
    values: dict[str, Any] = {}
    for name, member in members.items():
        if not member.is_pickled:
            member.verify()
            values[name] = member
        elif name in wanted:
            values[name] = member.unpickled(trusted)
        else:
            around.note(f"left '{name}' unread, as it is a pickle")
    yield replace(around, values=values, likely_axes="episodes")
