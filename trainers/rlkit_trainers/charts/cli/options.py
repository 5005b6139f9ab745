"""The flags that several chart commands share."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import click

from rlkit_trainers.charts import settings
from rlkit_trainers.charts.settings import Design


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _windows(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(part) for part in text.split(","))
    except ValueError:
        raise click.BadParameter("Give whole numbers with commas between, such as 5,10,15.") from None


def output(metavar: str, help: str) -> Callable[[Any], Any]:
    return click.option("-o", "--output", required=True, metavar=metavar, help=help)


def design(windows: str) -> Callable[[Any], Any]:
    """The fields of `Design`, each None unless given."""
    return _together(
        click.option("--windows", callback=_windows, help=f"The forest's, in rows.  [default: {windows}]"),
        click.option("--forest", type=click.Choice(settings.FORESTS), help=f"[default: {Design.forest}]"),
        click.option("--backend", type=click.Choice(settings.BACKENDS), help=f"[default: {Design.backend}]"),
        click.option("--trees", type=int, help=f"Of each forest.  [default: {Design.trees}]"),
        click.option(
            "--smoothing", type=float, help=f"MEWMA's weight on a new row.  [default: {Design.smoothing}]"
        ),
        click.option(
            "--device", type=click.Choice(["cpu", "gpu", "cuda"]), help="For LightGBM.  [default: cpu]"
        ),
    )


def labels(use: str) -> Callable[[Any], Any]:
    return _together(
        click.option("--labels", metavar="COLUMN", help=f"Marks known faults, and is never watched. {use}"),
        click.option(
            "--normal", metavar="LABEL", help="That of normal rows.  [default: 0, no, ok, normal, ...]"
        ),
    )


def take_design(options: dict[str, Any], base: Design) -> Design:
    """`base`, with those of its fields that were given. They leave `options`."""
    return replace(base, **given({spec.name: options.pop(spec.name) for spec in fields(Design)}))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


process = _together(
    click.option("--process", type=click.Choice(settings.PROCESSES), default="gaussian", show_default=True),
    click.option("--variables", default=10, show_default=True, help="Of the simulated process."),
)
text = _together(
    click.option("--encoding", metavar="NAME", help="Of the file.  [default: Unicode or Windows-1252]"),
    click.option(
        "--decimal", type=click.Choice(["point", "comma"]), help="The file's mark.  [default: by its columns]"
    ),
)
arl0 = click.option("--arl0", default=200.0, show_default=True, help="The mean rows to a false alarm.")
seed = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Of all that is random.  [default: 0]"
)
workers = click.option("--workers", type=click.IntRange(1), help="Threads.  [default: one for each core]")
overwrite = click.option("--overwrite", is_flag=True, help="Replace what this command wrote there before.")
