"""Irregular values as JSON text that any tool can read, and that gives back the same types.

What JSON lacks becomes an object with one key that starts with `$`: `{"$tuple": [1, 2]}`, `{"$int64": 3}`,
`{"$float32[2,1]": [[0.5], [1.0]]}`, `{"$float": "nan"}`, `{"$dict": [[KEY, VALUE]]}`, and for rarer types
`{"$encoded": BASE64}` of the store's own encoding.
"""

import base64
import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from rlkit_data.errors import FormatError
from rlkit_data.store import irregular

_NUMERIC: dict[Any, str] = {
    np.dtype(name): name
    for name in (
        "bool",
        "float16",
        "float32",
        "float64",
        *(f"{u}int{8 << n}" for u in ("", "u") for n in range(4)),
    )
}
_NUMERIC_TAG = re.compile(rf"\$({'|'.join(_NUMERIC.values())})(?:\[([0-9,]*)\])?")
_READERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$dict": dict,
    "$float": float,
    "$encoded": lambda text: irregular.decode(base64.b64decode(text)),
}


def dumps(value: Any) -> str:
    return json.dumps(_tagged(value), separators=(",", ":"), check_circular=False)


def loads(text: str) -> Any:
    """Builds plain data only, whatever the text says."""
    try:
        return json.loads(text, object_hook=_untagged)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise FormatError(f"a JSON value cannot be read ({error}). Export the dataset again.") from None


def _tagged(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, str) or (kind is int and value.bit_length() <= 64):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if kind is list:
        return list(map(_tagged, value))
    if kind is tuple:
        return {"$tuple": list(map(_tagged, value))}
    if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
        return {key: _tagged(item) for key, item in value.items()}
    if kind is dict:
        return {"$dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if (name := _NUMERIC.get(getattr(value, "dtype", None))) and (name[0] != "f" or np.isfinite(value).all()):
        shape = f"[{','.join(map(str, value.shape))}]" if kind is np.ndarray else ""
        return {f"${name}{shape}": value.tolist()}
    return {"$encoded": base64.b64encode(irregular.encode(value)).decode()}


def _untagged(content: dict[str, Any]) -> Any:
    if len(content) != 1:
        return content
    ((tag, value),) = content.items()
    if tag in _READERS:
        return _READERS[tag](value)
    if not (numeric := _NUMERIC_TAG.fullmatch(tag)):
        return content
    array = np.array(value, numeric[1])
    return array[()] if numeric[2] is None else array.reshape([int(n) for n in numeric[2].split(",") if n])
