"""Conforming an episode to a dataset's schema: the check on every write."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from rlkit_data.episode.arrays import as_row, is_regular
from rlkit_data.episode.episode import ACTION_FIELDS, Episode, same_entry
from rlkit_data.errors import FormatError
from rlkit_schemas import IRREGULAR, ActionSpace, Box, Discrete, FieldSpec, MultiDiscrete, Schema
from rlkit_schemas.fields import flatten, nest, root
from rlkit_schemas.schema import SchemaConflict
from rlkit_schemas.spaces import ArraySpace, space_from_paths, spaces_by_path, union

_ADVICE = "Give it a dataset of its own, or make it match."
_SAME_ENTRIES = {"states": {"states", "source_next_states"}, "actions": set(ACTION_FIELDS)}


def conform(episode: Episode, schema: Schema | None) -> tuple[Episode, Schema]:
    """The episode in the schema's dtypes, and the schema grown to cover it.

    Named entries that are in another order are put in the schema's.
    A field changes dtype only if every value survives. States that came with a dtype never do, as uint8
    pixels among float32 ones are usually on another scale; nor do integer actions become continuous.

    Raises:
        FormatError: if it does not fit.
    """
    if schema is not None and episode.schema is not None and episode.schema is not schema:
        episode = _with_features_of(episode, episode.schema, schema)
    if schema is not None and _is_covered(episode, schema):
        return episode, schema
    declared = schema or episode.schema
    flat = flatten(episode.fields)
    if declared is not None:
        for path, steps in flat.items():
            if spec := _target(path, steps, declared, typed=path not in episode.untyped):
                flat[path] = _cast(steps, spec)
    episode = replace(episode, fields=nest(flat), final_state=_final_state(episode, flat))
    try:
        own = _own_schema(episode, flat, schema)
        return episode, own if schema is None else schema.merged(own)
    except SchemaConflict as conflict:
        advice = declared.hints.get("mismatch_advice", _ADVICE) if declared else _ADVICE
        raise FormatError(f"{conflict}. {advice}") from None


def spec_of(steps: Any) -> FieldSpec:
    return FieldSpec(_dtype_name(steps.dtype), steps.shape[1:]) if is_regular(steps) else FieldSpec(IRREGULAR)


@cache
def _dtype_name(dtype: np.dtype) -> str:
    return dtype.name  # NumPy works it out anew each time, in Python.


def _is_covered(episode: Episode, schema: Schema) -> bool:
    """Whether plainly nothing needs a cast, and the schema no change: the case of most episodes."""
    if episode.fields.keys() != schema.fields.keys() or not _adds_nothing(episode.schema, schema):
        return False
    for name, steps in episode.fields.items():
        spec = schema.fields[name]
        if not is_regular(steps) or _dtype_name(steps.dtype) != spec.dtype or steps.shape[1:] != spec.shape:
            return False
    final = episode.final_state
    if final is not None and not (type(final) is np.ndarray and final.dtype == episode["states"].dtype):
        return False
    try:
        return union(schema.action_space, action_space_of(episode, schema)) == schema.action_space
    except FormatError:
        return False


def _adds_nothing(own: Schema | None, schema: Schema) -> bool:
    return own is None or (
        (own.name, own.action_space) == (schema.name, schema.action_space)
        and own.hints.keys() <= schema.hints.keys()
        and all(schema.fields.get(path) == spec for path, spec in own.fields.items())
    )


def _with_features_of(episode: Episode, own: Schema, schema: Schema) -> Episode:
    """Its named vectors in the order of the schema's; and in its dtype, if they came without one."""
    fields, specs, final_state = dict(episode), dict(own.fields), episode.final_state
    for name in specs.keys() & schema.fields.keys() & fields.keys():
        ours, wanted = specs[name].feature_names, schema.fields[name].feature_names
        if ours and name in episode.untyped:
            specs[name] = replace(specs[name], dtype=schema.fields[name].dtype)
        if ours and wanted and ours != wanted and sorted(ours) == sorted(set(wanted)):
            order = list(map(ours.index, wanted))
            for member in fields.keys() & _SAME_ENTRIES.get(name, {name}):
                fields[member] = fields[member][:, order]
            if name == "states" and final_state is not None:
                final_state = np.asarray(final_state)[order]
            specs[name] = replace(specs[name], feature_names=wanted)
    if specs == own.fields:
        return episode
    episode = replace(episode, fields=fields, final_state=final_state)
    space = action_space_of(episode) if own.action_space.inferred else own.action_space
    return replace(episode, schema=replace(own, fields=specs, action_space=space))


def _own_schema(episode: Episode, flat: dict[str, Any], schema: Schema | None) -> Schema:
    specs = {path: spec_of(steps) for path, steps in flat.items()}
    _check_advice(specs)
    seen = Schema(specs, action_space_of(episode, episode.schema or schema))
    if episode.schema is None:
        return seen
    for path, spec in episode.schema.fields.items():
        if not spec.optional and path not in specs:
            raise SchemaConflict(f"field '{path}' is missing, but the schema requires it")
    return replace(episode.schema, fields={**specs, **episode.schema.fields}).merged(seen)


def _check_advice(specs: dict[str, FieldSpec]) -> None:
    actions, advice = ([path for path in specs if root(path) == name] for name in ACTION_FIELDS)
    if {same_entry(path, "actions") for path in advice} != set(actions):
        raise SchemaConflict(f"'teacher_actions' holds {advice}, 'actions' {actions}")
    for path in advice:
        if specs[path].shape != specs[other := same_entry(path, "actions")].shape:
            raise SchemaConflict(f"'{path}' is {specs[path]}, '{other}' {specs[other]}")


def _target(path: str, steps: Any, schema: Schema, typed: bool) -> FieldSpec | None:
    """The spec to cast a field to, if it may be cast."""
    if root(path) not in ACTION_FIELDS:
        return None if typed and root(path) == "states" else schema.fields.get(path)
    spec = schema.fields.get(path) or schema.fields.get(same_entry(path, "actions"))
    space = spaces_by_path(schema.action_space, root(path)).get(path)
    if spec is None and isinstance(space, Discrete) and steps.dtype.kind == "f":
        return FieldSpec("int64")
    among_continuous = spec is not None and np.dtype(spec.dtype).kind == "f" and steps.dtype.kind != "f"
    return None if typed and among_continuous else spec


def _cast(steps: Any, spec: FieldSpec) -> Any:
    if not is_regular(steps):
        return steps
    if spec.irregular:  # Lists of varying length happen to be even in this episode.
        return np.asarray(steps).tolist()
    if spec.shape == () and steps.shape[1:] == (1,):
        steps = steps[:, 0]
    exact = _exactly(steps, spec.dtype)
    return steps if exact is None else exact


def _exactly(values: Any, dtype: Any) -> Any:
    """None if a value would change."""
    if values.dtype == dtype:
        return values
    values = np.asarray(values)
    if values.dtype.kind == "c":
        return None
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        same = np.array_equal(cast, values, equal_nan=True)
        return cast if same and np.array_equal(cast.astype(values.dtype), values, equal_nan=True) else None


def _final_state(episode: Episode, flat: dict[str, Any]) -> Any:
    if episode.final_state is None:
        return None
    final = {}
    for path, row in flatten({"states": episode.final_state}).items():
        final[path] = _exactly(as_row(row), flat[path].dtype)
        if final[path] is None:
            raise FormatError(f"the final state does not fit {flat[path].dtype}, the dtype of '{path}'.")
    return nest(final)["states"]


def action_space_of(episode: Episode, schema: Schema | None = None) -> ActionSpace:
    """The smallest space that holds the episode's known actions, and 0 unless `schema` starts elsewhere."""
    actions, advice = (flatten({"actions": episode[name]}) for name in ACTION_FIELDS)
    if {p: rows.shape for p, rows in actions.items()} != {p: rows.shape for p, rows in advice.items()}:
        raise FormatError("field 'teacher_actions' is not shaped like 'actions'. Make it match.")
    if "action_known" in episode:
        known = advised = episode["action_known"]
        for rows in advice.values():
            advised = advised | (rows != -1).reshape(len(known), -1).any(axis=1)
        actions = {path: rows[known] for path, rows in actions.items()}
        advice = {path: rows[advised] for path, rows in advice.items()}
    masks = (
        {_masked_path(actions, episode.schema): episode["action_masks"]} if "action_masks" in episode else {}
    )
    known_spaces = spaces_by_path(schema.action_space) if schema else {}
    starts = {path: space.start for path, space in known_spaces.items() if isinstance(space, Discrete)}
    return space_from_paths(
        {
            path: _space_of(actions[path], advice[path], masks.get(path), starts.get(path, 0))
            for path in actions
        }
    )


def _masked_path(actions: dict[str, np.ndarray], schema: Schema | None) -> str:
    """Which actions the masks are for. Of a dict, it is the one entry that is a choice."""
    declared = spaces_by_path(schema.action_space) if schema else {}
    whole = [path for path, rows in actions.items() if rows.ndim == 1 and rows.dtype.kind in "iub"]
    choices = [path for path in whole if not isinstance(declared.get(path), Box)]
    if len(choices) > 1:
        raise FormatError(
            f"field 'action_masks' may belong to any of {choices}. Store the masks under another name."
        )
    return choices[0] if choices else "actions"


def _space_of(actions: np.ndarray, advice: np.ndarray, masks: np.ndarray | None, start: int) -> ArraySpace:
    actions = actions if advice is actions else np.concatenate([actions, advice])
    if actions.dtype.kind not in "iub" or actions.ndim > 2:
        return Box(inferred=True)
    low, high = int(actions.min(initial=0)), actions.max(axis=0, initial=0).astype(np.int64)
    if actions.ndim == 2:
        return MultiDiscrete(tuple(high + 1), inferred=True) if low == 0 else Box(inferred=True)
    if masks is None:
        if start:  # A declared space need not hold 0.
            low, high = (int(actions.min()), int(actions.max())) if len(actions) else (start, start)
        return Discrete(high + 1 - low, low, inferred=True)
    if masks.ndim != 2 or low < 0 or high >= masks.shape[1]:
        raise FormatError(
            f"the actions run from {low} to {high}, but 'action_masks' has shape {list(masks.shape)}. "
            "Give one column for each action, and mark hidden actions with 'action_known'."
        )
    return Discrete(masks.shape[1])
