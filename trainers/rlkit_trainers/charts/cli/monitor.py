"""The command `chart monitor`. Loading this module imports neither NumPy nor torch."""

import json
import signal
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from rlkit_data.cli import output
from rlkit_data.errors import StorageError
from rlkit_data.system.atomic import atomic_output
from rlkit_data.system.wording import counted
from rlkit_trainers import charts
from rlkit_trainers.charts import settings
from rlkit_trainers.charts.cli import options

if TYPE_CHECKING:
    from rlkit_trainers.charts.fitted.watching.incidents import Incident, Score
    from rlkit_trainers.charts.fitted.watching.monitoring import Monitoring

_MOST_INCIDENTS = 20  # of a file that are printed as text: those with most alarms


@click.command()
@click.argument("run")
@click.argument("stream")
@options.labels("The incidents are scored against its faults.")
@click.option("--gap", default=settings.GAP, show_default=True, help="Rows between alarms of one incident.")
@click.option("--state", metavar="FILE", help="Go on from this file if it exists, and keep the state in it.")
@click.option("--picture", metavar="FILE", help="The PNG file to draw.  [default: RUN/monitored/STREAM.png]")
@click.option("--incidents", metavar="FILE", help="Write every incident to this CSV file.")
@click.option("--alarms", metavar="FILE", help="Write every alarm to this CSV file.")
@options.text
@options.workers
@options.overwrite
@output.json_option
@click.option("--json-lines", is_flag=True, help="Print a line of JSON as each incident begins and ends.")
def monitor(
    run: str, stream: str, workers: int | None, overwrite: bool, as_json: bool, json_lines: bool, **given: Any
) -> None:
    """Watch a file of rows, or follow standard input if STREAM is -: the incidents, and a picture.

    Rows count from 0, without the header and blank lines. The chart starts afresh after each alarm.
    """
    files = {kind: path for kind in ("picture", "incidents", "alarms") if (path := given.pop(kind))}
    live, state = stream == "-", given["state"]
    paths = [Path(path).expanduser().resolve() for path in (stream, state, *files.values()) if path]
    if len(set(paths)) < len(paths):
        raise click.UsageError("An output is the stream itself, or another output. Choose another file.")
    if as_json and json_lines:
        raise click.UsageError("Choose one of --json and --json-lines.")
    chart = charts.load_chart(run, workers=workers)
    with ExitStack() as stack:  # All files are written or none, and one that exists is refused at once.
        drafts = {
            k: stack.enter_context(atomic_output(path, overwrite=overwrite)) for k, path in files.items()
        }
        found = chart.monitor(_standard_input() if live else stream, **given)
        if state:  # Also after an error, so that the user knows which rows to send again.
            stack.callback(lambda: output.message(f"note: {state} goes on at row {found.saved_rows:,}"))
        said: set[str] = set()
        if live:
            with suppress(KeyboardInterrupt):  # That is how a feed usually ends.
                _follow(found, state, said, as_json, json_lines)
            found.stop()
        elif json_lines:
            _follow(found, None, said, as_json, json_lines)
        for kind, draft in drafts.items():
            if kind == "picture":
                draft.write_bytes(charts.draw_chart(found, "standard input" if live else Path(stream).name))
            else:
                _write_table(found, kind, draft)
        if state and not live:
            found.save_state(state)
    picture = files.get("picture") or (None if live else _draw_into_run(found, Path(run), Path(stream)))
    if found.incomplete_rows:
        output.message(f"note: {counted(found.incomplete_rows, 'row')} with missing cells")
    _remark(found, said)
    if as_json:
        content = {"first_alarm": found.first_alarm, "rows": found.num_rows, "picture": picture}
        content |= {kind: list(map(asdict, getattr(found, kind))) for kind in ("alarms", "incidents")}
        output.json_result(content | ({"score": asdict(found.score)} if found.score else {}))
    elif not json_lines:
        _summarise(found, picture, listed=live)


def _standard_input() -> BinaryIO:
    import polars  # noqa: F401

    # The handler that polars installs makes a waiting read go on after Ctrl-C, so Python's is put back.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return sys.stdin.buffer


def _follow(found: "Monitoring", state: str | None, said: set[str], as_json: bool, json_lines: bool) -> None:
    say = output.message if as_json else output.result
    for event, incident in found.follow(state):
        _remark(found, said)
        if json_lines:
            click.echo(json.dumps({"event": event, **asdict(incident)}))
        else:
            say(f"incident {event}: {_describe(incident, event)}")


def _remark(found: "Monitoring", said: set[str]) -> None:
    """Print the notes and warnings that are not among those `said`."""
    for line in [
        *(f"note: {note}" for note in found.notes),
        *(f"warning: {text}" for text in found.warnings),
    ]:
        if line not in said:
            output.message(line)
            said.add(line)


def _summarise(found: "Monitoring", picture: str | None, listed: bool) -> None:
    incidents = found.incidents
    output.result(
        f"{counted(len(incidents), 'incident')} of {counted(len(found.alarms), 'alarm')} in "
        f"{counted(found.num_rows, 'row')}; about {found.num_rows / found.chart.report['arl0']:.1f} alarms "
        "would be false by chance"
    )
    if not listed:
        largest = sorted(incidents, key=lambda incident: -incident.alarms)[:_MOST_INCIDENTS]
        for incident in sorted(largest, key=lambda incident: incident.start):
            output.result(_describe(incident))
        if rest := len(incidents) - len(largest):
            output.result(f"and {rest:,} with no more alarms than these, which --incidents and --json list")
    if found.score:
        output.result(_describe_score(found.score))
    if picture:
        output.result(f"picture: {picture}")


def _describe(incident: "Incident", event: str = "ends") -> str:
    ends = {incident.start: incident.start_time}
    if event == "ends":
        ends[incident.end] = incident.end_time
    where = " to ".join(f"row {row}" + (f" ({time})" if time else "") for row, time in ends.items())
    alarms = f"{incident.alarms:,} alarms, first" if len(ends) > 1 else "alarm"
    return f"{where}: {alarms} by {incident.statistic}, from {', '.join(incident.variables)}"


def _describe_score(score: "Score") -> str:
    delay = "" if score.delay is None else f" with a mean delay of {score.delay:.1f} rows"
    rate = score.false_incidents_per_1000_rows
    return (
        f"{counted(score.faults, 'labelled fault')}: {score.found:,} found{delay}, {score.missed:,} missed; "
        f"{counted(score.false_incidents, 'false incident')}"
        + ("" if rate is None else f", or {rate:.1f} for each 1,000 normal rows")
    )


def _draw_into_run(found: "Monitoring", run: Path, stream: Path) -> str | None:
    """Returns the picture's path, or None if the chart's folder cannot be written."""
    path, content = run / "monitored" / f"{stream.stem}.png", charts.draw_chart(found, stream.name)
    try:
        with atomic_output(path, overwrite=True) as draft:
            draft.write_bytes(content)
    except StorageError as error:
        output.message(f"note: {error} Name another file with --picture.")
        return None
    return str(path)


def _write_table(found: "Monitoring", kind: str, path: Path) -> None:
    import polars as pl

    from rlkit_data.delimited import write_csv

    rows = [asdict(record) | {"variables": ", ".join(record.variables)} for record in getattr(found, kind)]
    specs = fields(charts.Alarm if kind == "alarms" else charts.Incident)
    schema = {spec.name: spec.type if spec.type in (int, float) else str for spec in specs}
    write_csv(pl.DataFrame(rows, schema), path)
