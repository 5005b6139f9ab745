"""Writing CSV that a spreadsheet opens without running any of it."""

import os

import polars as pl

from rlkit_data.system.atomic import atomic_output

_FORMULA = r"^(\s*[-=+@]|[\t\r])"


def write_csv(table: pl.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write it whole, in UTF-8. Text and names that would start a formula get an apostrophe in front."""
    names = _defused(pl.Series(table.columns, dtype=pl.String))
    texts = (pl.String, pl.Categorical, pl.Enum)
    columns = [_defused(column.cast(pl.String)) if column.dtype in texts else column for column in table]
    with atomic_output(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        pl.DataFrame([names.to_list()], orient="row").write_csv(file, include_header=False)
        pl.DataFrame(columns).write_csv(file, include_header=False)


def _defused(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_FORMULA, "'${1}")
