"""Field specs, and the paths that name the arrays inside a dict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

IRREGULAR = "irregular"
"""The dtype of a field whose steps are nested Python values rather than rows of an array."""


@dataclass(frozen=True)
class FieldSpec:
    """One step of a field.

    Attributes:
        dtype: a NumPy name such as "float32", or `IRREGULAR`.
        shape: without the time axis.
        optional: some episodes may lack the field.
        feature_names: one for each entry of the first axis of `shape`.
    """

    dtype: str
    shape: tuple[int, ...] = ()
    optional: bool = False
    feature_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.dtype != IRREGULAR:
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        if self.feature_names is not None:
            object.__setattr__(self, "feature_names", tuple(self.feature_names))
            if self.shape[:1] != (len(self.feature_names),):
                raise ValueError(f"{len(self.feature_names)} feature names do not fit shape {self.shape}.")

    def __str__(self) -> str:
        return IRREGULAR if self.irregular else f"{self.dtype} [{', '.join(['T', *map(str, self.shape)])}]"

    @property
    def irregular(self) -> bool:
        return self.dtype == IRREGULAR

    @property
    def row_bytes(self) -> int:
        """Of one step of an array field."""
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)

    def to_json(self) -> dict[str, Any]:
        names = {} if self.feature_names is None else {"feature_names": list(self.feature_names)}
        return {"dtype": self.dtype, "shape": list(self.shape), "optional": self.optional, **names}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "FieldSpec":
        return cls(data["dtype"], data["shape"], data["optional"], data.get("feature_names"))


def flatten(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dicts to paths: {"states": {"arm": x}} becomes {"states/arm": x}."""
    flat = {}
    for name, value in fields.items():
        path = prefix + (name if name.isidentifier() else name.replace("%", "%25").replace("/", "%2F"))
        if type(value) is not np.ndarray and isinstance(value, Mapping):  # The first test is far quicker.
            flat.update(flatten(value, f"{path}/"))
        else:
            flat[path] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    fields: dict[str, Any] = {}
    for path, value in flat.items():
        if path.isidentifier():
            fields[path] = value
            continue
        *parents, name = map(_unescape, path.split("/"))
        group = fields
        for parent in parents:
            group = group.setdefault(parent, {})
        group[name] = value
    return fields


def root(path: str) -> str:
    """The field that a path belongs to: "states" for "states/arm"."""
    return path if path.isidentifier() else _unescape(path.partition("/")[0])


def _unescape(part: str) -> str:
    return part.replace("%2F", "/").replace("%25", "%")
