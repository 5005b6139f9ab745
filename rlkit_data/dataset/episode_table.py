"""The table of a view's episodes."""

from typing import Any

import numpy as np
import polars as pl

from rlkit_data.store.view import View

_DTYPES = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}


def episode_table(view: View) -> pl.DataFrame:
    """Scalar metadata become columns, prefixed with `metadata_` where their name is taken."""
    terminated = view.table("terminated").astype(bool)
    metadata = view.collect_objects(lambda segment: segment.metadata)
    columns = {
        "episode": pl.Series(np.arange(len(terminated))),
        "length": pl.Series(view.table("length")),
        "return": pl.Series(view.table("return").astype(float)),
        "terminated": pl.Series(terminated),
        "truncated": pl.Series(~terminated),
        "source": _text([entry.get("source") for entry in metadata]),
        "has_final_state": pl.Series(view.table("has_final_state").astype(bool)),
        "episode_id": _text(view.collect_objects(lambda segment: segment.table["id"])),
        "content_hash": _text(view.collect_objects(lambda segment: segment.table["content_hash"])),
    }
    for key in dict.fromkeys(key for entry in metadata for key in entry if isinstance(key, str)):
        if key != "source" and (series := _scalars([entry.get(key) for entry in metadata])) is not None:
            columns[f"metadata_{key}" if key in columns else key] = series
    return pl.DataFrame(columns)


def _scalars(values: list[Any]) -> pl.Series | None:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= _DTYPES.keys():
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if not kinds <= _DTYPES.keys():
        return None
    if kinds == {int} and not all(value is None or -(2**63) <= value < 2**63 for value in values):
        return _text(values)
    if kinds == {int, float}:
        return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    return _text(values) if str in kinds or len(kinds) != 1 else pl.Series(values, dtype=_DTYPES[kinds.pop()])


def _text(values: list[Any]) -> pl.Series:
    try:
        return pl.Series(values, dtype=pl.String)
    except (TypeError, UnicodeError):  # Other types among the text, or file names that are not UTF-8.
        texts = [None if v is None else str(v).encode(errors="backslashreplace").decode() for v in values]
        return pl.Series(texts, dtype=pl.String)
