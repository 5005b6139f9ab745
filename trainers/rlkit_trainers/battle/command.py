"""The command `analyze`. Loading this module imports neither NumPy nor torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from rlkit_data.cli.output import json_option, json_result
from rlkit_data.errors import require

_ACTION_COLUMNS = [f"{name}top_{k}" for k in (1, 3, 5) for name in ("", "random_", "commonest_")]
_WIN_COLUMNS = ["accuracy", "baseline_accuracy", "brier", "baseline_brier"]
_EVENTS = ("move_orders", "kos", "switches")


@click.command()
@click.argument("run")
@click.argument("source", metavar="[DATASET]", required=False)
@click.option("--dataset", help="The same as DATASET.")
@click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
@json_option
def analyze(run: str, source: str | None, dataset: str | None, device: str, as_json: bool) -> None:
    """Break down how well a run predicts logged battles.

    DATASET defaults to the one that RUN learnt from, of which only the validation battles are used.
    """
    if source and dataset:
        raise click.UsageError("Give the dataset once.")
    report = require("rlkit_trainers.battle.analysis", "train").analyze_run(run, source or dataset, device)
    if as_json:
        json_result(report)
        return
    click.echo(f"{report['episodes']} episodes ({report['split']})")
    _table("decision", {"all": report["actions"], **report["by_decision"]}, _ACTION_COLUMNS)
    _table("action", report["by_action"], _ACTION_COLUMNS)
    _table("wins", {"all": report["wins"], **report["wins_by_stage"]}, _WIN_COLUMNS)
    _table("next events", {name: report[name] for name in _EVENTS if name in report}, _WIN_COLUMNS)


def _table(title: str, rows: Mapping[str, Mapping[str, Any]], columns: Sequence[str]) -> None:
    """A baseline's column is headed by its name alone, and stands right after the model's."""
    if not rows:
        return
    headings = [column if column.startswith("top") else column.partition("_")[0] for column in columns]
    click.echo(f"\n{title:<16}{'steps':>7}" + "".join(f"{heading:>10}" for heading in headings))
    for name, row in rows.items():
        cells = ("-" if row.get(column) is None else f"{row[column]:.3f}" for column in columns)
        click.echo(f"{name:<16}{row.get('steps', ''):>7}" + "".join(f"{cell:>10}" for cell in cells))
