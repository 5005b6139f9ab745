"""The commands `chart fit` and `chart monitor`. Loading this module imports neither NumPy nor torch."""

import warnings
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlkit_data.cli import output
from rlkit_data.errors import StorageError, require
from rlkit_data.system.atomic import atomic_output
from rlkit_data.system.wording import counted
from rlkit_trainers import charts
from rlkit_trainers.charts import settings
from rlkit_trainers.charts.cli import options

if TYPE_CHECKING:
    from rlkit_trainers.charts.fitted.monitoring import Alarm, Monitoring

_MOST_ALARMS = 20  # that are printed as text


@click.command()
@click.argument("reference")
@options.output("RUN", "The folder to write.")
@options.arl0
@click.option("--chart", type=click.Choice(settings.CHARTS), default="combined", show_default=True)
@click.option("--policy", help="Let this result of `chart train` choose the statistic to test.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column not to watch. May be repeated.")
@options.text
@options.design(windows="15")
@click.option("--runs", type=int, help="Resampled runs to calibrate on.  [default: up to 300]")
@options.seed
@options.workers
@options.overwrite
@output.json_option
def fit(as_json: bool, **given: Any) -> None:
    """Fit a calibrated chart to a file of in-control rows."""
    fitting = require("rlkit_trainers.charts.fitted.fitting", "train")
    design = options.take_design(given, fitting.default_design(given["policy"]))
    with warnings.catch_warnings(action="ignore", category=charts.ReferenceWarning):
        fitted = charts.fit_chart(design=design, **given)
    report = dict(fitted.report)
    for kind in ("note", "warning"):
        for text in report[f"{kind}s"] if as_json else report.pop(f"{kind}s"):
            output.message(f"{kind}: {text}")
    variables = list(fitted.variables.levels) if as_json else len(fitted.variables.levels)
    output.show(
        {"run": given["output"], "variables": variables, **report, "limits": fitted.control_limits}, as_json
    )


@click.command()
@click.argument("run")
@click.argument("stream")
@click.option("--picture", metavar="FILE", help="The PNG file to draw.  [default: RUN/monitored/STREAM.png]")
@click.option("--alarms", metavar="FILE", help="Write every alarm to this CSV file.")
@options.text
@options.workers
@options.overwrite
@output.json_option
def monitor(
    run: str,
    stream: str,
    picture: str | None,
    alarms: str | None,
    encoding: str | None,
    decimal: str | None,
    workers: int | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Watch a file of rows: its alarms, the variables behind each, and a picture.

    Rows count from 0, without the header and blank lines. The chart starts afresh after each alarm.
    """
    if Path(stream).expanduser().resolve() in [
        Path(path).expanduser().resolve() for path in (picture, alarms) if path
    ]:
        raise click.UsageError("An output is the stream itself. Choose another file.")
    found = charts.load_chart(run, workers=workers).monitor(stream, encoding=encoding, decimal=decimal)
    for note in found.notes:
        output.message(f"note: {note}")
    for warning in found.warnings:
        output.message(f"warning: {warning}")
    picture = _write_outputs(found, Path(run), Path(stream), picture, alarms, overwrite)
    if found.incomplete_rows:
        output.message(f"note: {counted(found.incomplete_rows, 'row')} with missing cells")
    if as_json:
        content = {"first_alarm": found.first_alarm, "rows": found.num_rows, "picture": picture}
        output.json_result(content | {"alarms": [asdict(alarm) for alarm in found.alarms]})
        return
    expected = f"{found.num_rows / found.chart.report['arl0']:.1f} would be false by chance"
    output.result(
        f"{counted(len(found.alarms), 'alarm')} in {counted(found.num_rows, 'row')}; about {expected}"
    )
    for alarm in found.alarms[:_MOST_ALARMS]:
        output.result(_describe(alarm))
    if len(found.alarms) > _MOST_ALARMS:
        output.result(f"and {len(found.alarms) - _MOST_ALARMS:,} more, which --alarms and --json list")
    if picture:
        output.result(f"picture: {picture}")


def _describe(alarm: "Alarm") -> str:
    where = f"row {alarm.row}" + (f" ({alarm.time})" if alarm.time else "")
    drivers = ", ".join(alarm.variables)
    return f"{where}: {alarm.statistic} is {alarm.value:.3g} > {alarm.limit:.3g}, from {drivers}"


def _write_outputs(
    found: "Monitoring", run: Path, stream: Path, picture: str | None, table: str | None, overwrite: bool
) -> str | None:
    """Write the picture, and the table of alarms if asked: both or neither. Returns the picture's path."""
    path = picture or str(run / "monitored" / f"{stream.stem}.png")
    with ExitStack() as stack:
        if table:
            _write_alarms(found.alarms, stack.enter_context(atomic_output(table, overwrite=overwrite)))
        content = charts.draw_chart(found, stream.name)
        try:
            with atomic_output(path, overwrite=overwrite or picture is None) as draft:
                draft.write_bytes(content)
        except StorageError as error:
            if picture:
                raise
            output.message(f"note: {error} Name another file with --picture.")
            return None
    return path


def _write_alarms(alarms: "list[Alarm]", path: Path) -> None:
    import polars as pl

    from rlkit_data.delimited import write_csv

    rows = [asdict(alarm) | {"variables": ", ".join(alarm.variables)} for alarm in alarms]
    schema = {"row": int, "time": str, "statistic": str, "value": float, "limit": float, "variables": str}
    write_csv(pl.DataFrame(rows, schema), path)
