"""Which columns of a table make which field."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from rlkit_converters.reading.names import ALIASES, MARKERS, SIGNS, missing_key
from rlkit_data.episode import ACTION_FIELDS, END_FLAGS
from rlkit_data.errors import FormatError
from rlkit_data.system.wording import some

PLACES = ("episode", "step", "episode_starts")
"""Roles of columns that only say where a row belongs."""
VECTORS = ("next_states", "final_state", "action_masks", "teacher_actions", "states", "actions")
"""Roles that may take several columns. One whose prefix starts with another's comes before it."""
NUMERIC = (*VECTORS, *END_FLAGS, "episode_starts", "rewards", "action_known", "mask_exact")

_ONLY_IN_TABLES = {
    "states": ("s",),
    "actions": ("a",),
    "rewards": ("next_reward", "r"),
    "next_states": ("new_obs", "next_s", "obs_next", "state_next"),
    "action_masks": ("mask",),
}
_AFTER_THE_STEP = {
    "dones": ("next_done",),
    "terminations": ("next_terminated",),
    "truncations": ("next_truncated",),
}
"""TorchRL's real flags. They come first, as those beside them without `next` are never set."""
_SPELLINGS = {
    role: (
        *_AFTER_THE_STEP.get(role, ()),
        role,
        *(ALIASES | MARKERS | SIGNS).get(role, ()),
        *_ONLY_IN_TABLES.get(role, ()),
    )
    for role in dict.fromkeys((*PLACES, *NUMERIC, "game_states"))
}
_ONLY_NUMBERED = ("mask", "masks")  # A single column of that name marks padding or ends.
_SHORTEST_PREFIX = 3  # s_0 is a state, but s_curve need not be.
_NUMBERED = re.compile(r"(.*?)_?([0-9]{1,9})")


@dataclass
class Plan:
    """
    Attributes:
        columns: for each role and each further field, its columns in order.
        grouped: the names whose columns are entries of a vector or of a dict, even if there is one.
        labels: for a group whose columns are named rather than numbered, what each is called.
    """

    columns: dict[str, list[str]] = field(default_factory=dict)
    grouped: set[str] = field(default_factory=set)
    labels: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def names_steps(columns: Iterable[str]) -> bool:
    """Whether states and actions are among these columns without --map."""
    try:
        return bool(make_plan(list(columns), {}))
    except FormatError:
        return False


def make_plan(
    columns: Sequence[str], renames: Mapping[str, str], counts: Callable[[str], bool] = bool
) -> Plan:
    """Names count in any letter case and with any punctuation: `Next Obs 0` is `next_obs_0`.

    Args:
        counts: whether a column holds whole numbers. A `t` that does not may be a temperature.
    """
    plan, free = Plan(), {column: _plain(column) for column in columns}
    for pattern, name in renames.items():
        _follow(plan, free, pattern, name)
    for find in (_whole, _numbered, _labelled):
        for role in _SPELLINGS:
            found = [] if role in plan.columns else find(role, free)
            if not found or (free[found[0]] == "t" and not counts(found[0])):
                continue
            plan.columns[role] = found
            if find is not _whole:
                plan.grouped.add(role)
            if find is _labelled:
                plan.labels[role] = [_label(column, free[column], role) for column in found]
            if found != [role]:
                plan.notes.append(f"read {some(list(map(repr, found)), 4)} as '{role}'")
            for column in found:
                del free[column]
    if "states" not in plan.columns or plan.columns.keys().isdisjoint(ACTION_FIELDS):
        raise missing_key("actions" if "states" in plan.columns else "states", columns)
    _in_one_order(plan)
    for column in free:
        name = column
        while name in plan.columns or name in _SPELLINGS:
            name = f"source_{name}"
        plan.columns[name] = [column]
    if free:
        plan.notes.append(f"kept {some(list(map(repr, free)))} beside the states, under their own names")
    return plan


def _in_one_order(plan: Plan) -> None:
    """`next_obs_y, next_obs_x` follow `obs_x, obs_y`."""
    for role, model in (("next_states", "states"), ("final_state", "states"), ("teacher_actions", "actions")):
        labels, wanted = plan.labels.get(role, []), plan.labels.get(model, [])
        if labels and sorted(labels) == sorted(wanted):
            plan.columns[role] = [plan.columns[role][labels.index(label)] for label in wanted]
            plan.labels[role] = wanted


def _follow(plan: Plan, free: dict[str, str], pattern: str, name: str) -> None:
    """Apply one --map."""
    parts = [pattern] if pattern in free else [part.strip() for part in pattern.split(",")]
    matches = {part: _matches(part, free) for part in parts}
    if not (found := list(dict.fromkeys(column for columns in matches.values() for column in columns))):
        return
    if unknown := [part for part in parts if not matches[part]]:
        raise FormatError(
            f"it has no column '{unknown[0]}' (columns: {some(list(free), 20)}). Correct --map."
        )
    for column in found:
        del free[column]
    plan.notes.append(f"read '{pattern}' as '{name}'" if name else f"dropped '{pattern}', as asked")
    if not name:
        return
    role = next((role for role in _SPELLINGS if name in ALIASES.get(role, ())), name)
    plan.columns[role] = found = [*plan.columns.get(role, ()), *found]
    if len(found) > 1:
        if role in _SPELLINGS and role not in (*VECTORS, "episode"):
            raise FormatError(f"--map gives '{role}' the columns {some(found)}. Name only one.")
        plan.grouped.add(role)
        plan.labels[role] = found


def _plain(column: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)).strip("_").lower()


def _matches(pattern: str, free: Mapping[str, str]) -> list[str]:
    """A column, a pattern with `*`, or the stem of numbered columns, which come in their numbers' order."""
    if pattern in free:
        return [pattern]
    if "*" not in pattern:
        alike = [column for column in free if free[column] == _plain(pattern)]
        return alike[:1] or _with_stem(_plain(pattern), free)
    found = {column: free[column] for column in free if fnmatchcase(column.lower(), pattern.lower())}
    numbered = _NUMBERED.fullmatch(next(iter(found.values()), ""))
    ordered = _with_stem(numbered[1], found) if numbered else []
    return ordered if len(ordered) == len(found) else list(found)


def _whole(role: str, free: Mapping[str, str]) -> list[str]:
    for spelling in _SPELLINGS[role]:
        found = [column for column in free if free[column] == spelling and spelling not in _ONLY_NUMBERED]
        if len(found) > 1:
            raise FormatError(f"the columns {some(found)} both mean '{role}'. Drop one with --map COLUMN=.")
        if found and (len(spelling) > 1 or not (_numbered(role, free) or _labelled(role, free))):
            return found
    return []


def _numbered(role: str, free: Mapping[str, str]) -> list[str]:
    spellings = _SPELLINGS[role] if role in VECTORS else ()
    return next(filter(None, (_with_stem(spelling, free) for spelling in spellings)), [])


def _with_stem(stem: str, free: Mapping[str, str]) -> list[str]:
    matches = {column: _NUMBERED.fullmatch(plain) for column, plain in free.items() if plain.startswith(stem)}
    numbers = {column: int(match[2]) for column, match in matches.items() if match and match[1] == stem}
    return sorted(numbers, key=numbers.__getitem__)


def _labelled(role: str, free: Mapping[str, str]) -> list[str]:
    for spelling in _SPELLINGS[role] if role in VECTORS else ():
        found = [column for column, plain in free.items() if plain.startswith(f"{spelling}_")]
        if found and len(spelling) >= _SHORTEST_PREFIX and spelling not in _ONLY_NUMBERED:
            return found
    return []


def _label(column: str, plain: str, role: str) -> str:
    prefix = max((f"{s}_" for s in _SPELLINGS[role] if plain.startswith(f"{s}_")), key=len)
    return plain.removeprefix(prefix) or column
