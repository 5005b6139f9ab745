"""The command `chart fit`. Loading this module imports neither NumPy nor torch."""

import warnings
from typing import Any

import click

from rlkit_data.cli import output
from rlkit_data.errors import require
from rlkit_trainers import charts
from rlkit_trainers.charts import settings
from rlkit_trainers.charts.cli import options


@click.command()
@click.argument("reference")
@options.output("RUN", "The folder to write.")
@options.arl0
@options.labels("Its faults are left out of the reference.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column not to watch. May be repeated.")
@click.option("--drift/--no-drift", default=True, help="Follow levels that drift slowly.  [default: drift]")
@click.option("--learn", is_flag=True, help="Learn a policy for this process, and keep it if it wins.")
@click.option(
    "--faults", multiple=True, metavar="FILE", help="A recorded fault, for --learn. May be repeated."
)
@click.option("--chart", type=click.Choice(settings.CHARTS), default="combined", show_default=True)
@click.option("--policy", help="Let this result of `chart train` choose the statistic to test.")
@options.text
@options.design(windows="15; with --learn 5,10,15")
@click.option("--runs", type=int, help="Resampled runs to calibrate on.  [default: up to 300]")
@options.seed
@options.workers
@options.overwrite
@output.json_option
def fit(
    as_json: bool, learn: bool, faults: tuple[str, ...], chart: str, policy: str | None, **given: Any
) -> None:
    """Fit a calibrated chart to a file of in-control rows, and test its ARL0 on the later ones."""
    if learn and (policy or chart != "combined"):
        raise click.UsageError("--learn chooses the chart itself. Leave out --chart and --policy.")
    if faults and not learn:
        raise click.UsageError("--faults are there to be learnt from. Add --learn.")
    fitting = require("rlkit_trainers.charts.fitted.fitting", "train")
    design = options.take_design(given, settings.Design() if learn else fitting.default_design(policy))
    with warnings.catch_warnings(action="ignore", category=charts.ReferenceWarning):
        if learn:
            fitted = charts.learn_chart(design=design, faults=faults, **given)
        else:
            fitted = charts.fit_chart(design=design, chart=chart, policy=policy, **given)
    report, names = dict(fitted.report), list(fitted.variables.levels)
    for kind in ("note", "warning"):
        for text in report[f"{kind}s"]:
            output.message(f"{kind}: {text}")
    if as_json:
        output.json_result(
            {"run": given["output"], "variables": names, **report, "limits": fitted.control_limits}
        )
        return
    plain = {key: value for key, value in report.items() if not isinstance(value, list | dict | bool)}
    output.show(
        {"run": given["output"], "variables": len(names), **plain, "limits": fitted.control_limits}, False
    )
    if learn:
        _show_contest(report["learning"])
    output.result(f"ARL0 on later rows that took no part in fitting: {fitting.Promise(**report['held_out'])}")


def _show_contest(learning: dict[str, Any]) -> None:
    results = learning["charts"]
    rows = [["chart", "ARL0", *next(iter(results.values()))["delays"], "all faults"]]
    for name, found in results.items():
        delays = [*found["delays"].values(), found["mean"]]
        rows.append([name, f"{found['arl0']:.0f}", *(f"{delay:.1f}" for delay in delays)])
    output.result("Mean rows to the alarm of a running chart, in fresh simulation:")
    output.show_table(rows)
    output.result(learning["verdict"])
