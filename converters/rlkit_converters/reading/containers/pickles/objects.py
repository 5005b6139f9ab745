"""Instances of classes that are not imported. A pickle lists their attributes, which are read as data."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from rlkit_converters.reading.columns import Attributes
from rlkit_data.episode.arrays import MAX_NESTING
from rlkit_data.errors import FormatError

_GENERATORS = ("numpy.random.", "random.Random", "gym.utils.seeding.")
"""A buffer often has a generator of random numbers, which a pickle makes by a call. It is left unmade."""


class Unbuilt:
    """Whatever stands in for a name in a pickle: a class, or an instance of it."""

    name = ""
    is_trusted = False

    def refusal(self) -> FormatError:
        if self.is_trusted:
            module = self.name.rpartition(".")[0]
            return FormatError(
                f"it needs the module {module}, for {self.name}. Install it, or put it on PYTHONPATH."
            )
        return FormatError(
            f"it names {self.name}, which is not on the allow-list, so it was not run. "
            "If you trust whoever made the file, pass --trust-pickle."
        )


class _Class(Unbuilt, type):
    """A pickle makes an instance with `__new__` alone. To call the name would be to run its code."""

    def __call__(cls, *arguments: Any) -> Any:
        if not cls.name.startswith(_GENERATORS):
            raise Unbuilt.refusal(cls)
        return cls.__new__(cls)  # type: ignore[call-overload]


class Instance(Unbuilt):
    """`content` has its attributes, or the items of a subclass of list or dict."""

    content: Any = None

    def __new__(cls, *arguments: Any) -> Any:
        return tuple.__new__(cls.as_tuple, arguments) if arguments else object.__new__(cls)  # type: ignore[attr-defined]

    def __setstate__(self, state: Any) -> None:
        if self.name.startswith(_GENERATORS):
            return
        if isinstance(state, tuple) and len(state) == 2 and isinstance(state[1], dict):  # With __slots__.
            state = {**(state[0] or {}), **state[1]}
        if isinstance(self.content, dict) and isinstance(state, dict):
            state = {**self.content, **state}
        self.content = self.content if isinstance(self.content, list) else state

    def extend(self, items: Iterable[Any]) -> None:
        self.content = self.content or []
        self.content += items

    def __setitem__(self, key: Any, value: Any) -> None:
        self.content = self.content or {}
        self.content[key] = value


class _NamedTuple(Unbuilt, tuple[Any, ...]):
    """The pickle does not keep the names of its fields."""


def stand_in(name: str, trusted: bool) -> type:
    if name.startswith("joblib."):  # Its arrays follow their instances as raw bytes.
        raise FormatError(
            "it is from joblib.dump, and no plain pickle. Load it, and save it with pickle.dump."
        )
    described = {"name": name, "is_trusted": trusted, "__slots__": ()}
    return _Class(
        "Instance", (Instance,), {**described, "as_tuple": type("NamedTuple", (_NamedTuple,), described)}
    )


def reconstructed(kind: Any, base: Any, state: Any) -> Any:
    """How protocols 0 and 1 make an instance."""
    if not isinstance(kind, _Class):
        raise pickle.UnpicklingError("an object has no class")
    instance = Instance.__new__(kind, *(state if isinstance(state, tuple) else ()))  # type: ignore[arg-type]
    if isinstance(state, list | dict):
        instance.content = state
    return instance


def opened(value: Any, is_log: Callable[[Mapping[Any, Any]], bool]) -> Any:
    """With the attributes of each instance in its place, as far down as a log may lie.

    Instances among the steps, or in a plain dict that `is_log`, would have to be stored, and are left.
    """
    done: dict[int, Any] = {}

    def open_one(value: Any, depth: int) -> Any:
        if id(value) in done or depth > MAX_NESTING:
            return done.get(id(value))
        if isinstance(value, Instance) and isinstance(value.content, Mapping | list):
            done[id(value)] = None  # An attribute may lead back to its owner.
            inner = members(value.content, depth)
            done[id(value)] = Attributes(inner) if isinstance(inner, dict) else inner
            return done[id(value)]
        if not isinstance(value, Mapping | list | tuple | deque | np.ndarray):
            return value
        if isinstance(value, Mapping) and is_log(value):
            return value
        done[id(value)] = value
        done[id(value)] = members(value, depth)
        return done[id(value)]

    def members(value: Any, depth: int) -> Any:
        if isinstance(value, Mapping):
            found = {key: open_one(member, depth + 1) for key, member in value.items()}
            return {key: member for key, member in found.items() if not isinstance(member, Instance | _Class)}
        if isinstance(value, np.ndarray) and (value.dtype != object or value.ndim != 1):
            return value
        if len(value) and isinstance(value[0], Instance):
            return [open_one(item, depth + 1) for item in value]
        return value

    return open_one(value, 0)


def refuse_unbuilt(value: Any) -> None:
    """Raises the refusal of the first stand-in among values that are to be stored."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, Unbuilt):
            raise Unbuilt.refusal(value)
        if (
            isinstance(value, Mapping | list | tuple | set | frozenset | deque | np.ndarray)
            and id(value) not in seen
        ):
            seen.add(id(value))
            if isinstance(value, np.ndarray):
                waiting += value.flat if value.dtype == object else ()
            else:
                waiting += [*value, *value.values()] if isinstance(value, Mapping) else value


def _tensor_dict(_: Any, state: Any) -> Any:
    if not (isinstance(state, dict) and isinstance(state.get("_tensordict"), dict)):
        raise FormatError(
            "it holds a lazily stacked TensorDict. Save its `.contiguous()`, or its `.to_dict()`."
        )
    return state["_tensordict"]


def _consolidated(*_: Any) -> Any:
    raise FormatError("it holds a consolidated TensorDict. Save its `.to_dict()`.")


TENSOR_DICTS: dict[str, Callable[..., Any]] = {
    "tensordict._reductions._make_td": _tensor_dict,
    "tensordict._reductions._rebuild_tensordict_files_consolidated": _consolidated,
}
"""TorchRL's dict of tensors becomes a plain one."""
