"""Tables of steps as delimited text: CSV, TSV and the like."""

from collections.abc import Iterator
from pathlib import Path

from rlkit_converters.reading import layouts
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.records import Items
from rlkit_converters.reading.tables.names import NUMERIC, make_plan, names_steps
from rlkit_data.converter import Doubt, Note, ReadOptions
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import COMPRESSED_SUFFIXES
from rlkit_data.system.text import first_line

SUFFIXES = tuple(suffix + packing for suffix in (".csv", ".tsv") for packing in COMPRESSED_SUFFIXES)
LAYOUTS = layouts.CHOICES


def sniff(path: Path) -> bool:
    return names_steps(_header(path))


def resembles(path: Path) -> bool:
    return path.name.lower().endswith((*SUFFIXES, ".xlsx", ".xls")) or len(_header(path)) > 1


def read(path: Path, options: ReadOptions) -> Items:
    import polars as pl

    from rlkit_converters.reading.containers.tables.cells import Block
    from rlkit_converters.reading.containers.tables.frames import as_block
    from rlkit_converters.reading.tables.steps import read_steps
    from rlkit_data.delimited import open_table

    table, budget = (
        open_table(path, encoding=options.encoding, decimal=options.decimal),
        Budget(path.stat().st_size),
    )
    if not table.has_header and not options.renames:
        raise FormatError("it has no header. Add one, or name the columns, as in --map column_3=actions.")
    plan = make_plan(table.names, options.renames)
    for role in (*NUMERIC, "episode", "step"):
        for name in set(plan.columns.get(role, ())) & set(table.repeated) - options.renames.keys():
            if f"{name} (2)" not in options.renames:
                raise FormatError(f"two columns are named '{name}'. Drop one, as with --map '{name} (2)='.")

    # As numbers, the ids 1.1 and 1.10 would be one.
    labels = [name for name in plan.columns.get("episode", ()) if table.columns[name].dtype == pl.Float64]
    labels = [
        name for name in labels if any((rows.frame[name] % 1 != 0).any() for rows in table.batches([name]))
    ]

    def blocks() -> Iterator[Block]:
        return (as_block(rows.frame, rows.lines, budget) for rows in table.batches(text=labels))

    # A column with no number at all may hold lists, which are parsed later.
    problems = {name: c.problem for name, c in table.columns.items() if c.problem and c.numbers}
    yield from read_steps(path, table.names, blocks, options, budget, problems=problems)
    kept = {name for role, names in plan.columns.items() if role != "episode" for name in names}
    yield from (Note(f"kept '{name}' as text: {problems[name]}") for name in problems if name in kept)
    yield from map(Note, table.notes)
    yield from map(Doubt, table.warnings)


def _header(path: Path) -> list[str]:
    """Nothing unless it is text with named columns above rows that fit them."""
    if first_line(path)[:1] in ("", "{", "[", "<"):
        return []
    from rlkit_data.delimited import open_table

    try:
        layout = open_table(path).layout
    except FormatError:
        return []
    return list(layout.header or ()) if layout.numeric else []
