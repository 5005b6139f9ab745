"""The commands of a chart study. Loading this module imports neither NumPy nor torch."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlkit_data.cli import output
from rlkit_trainers import charts
from rlkit_trainers.charts import settings
from rlkit_trainers.charts.cli import options
from rlkit_trainers.charts.settings import QUICK, Design, Effort

if TYPE_CHECKING:
    from rlkit_trainers.charts.study.results import Results


@click.command()
@options.output("FOLDER", "Where all goes. Finished steps in it are reused.")
@click.option("--quick", is_flag=True, help="Far fewer runs and no neural learner, to try it out.")
@click.option(
    "--learner",
    "learners",
    multiple=True,
    help=f"Such as sac/cnn/morl, d3rlpy:cql, or all. Repeatable.  [default: {' '.join(Effort.learners)}]",
)
@options.arl0
@options.design(windows="5,10,15")
@options.process
@options.seed
@options.workers
@output.json_option
def study(
    quick: bool, learners: tuple[str, ...], process: str, variables: int, as_json: bool, **given: Any
) -> None:
    """Calibrate, log, train and evaluate."""
    effort, design = QUICK if quick else Effort(), options.take_design(given, Design())
    effort = replace(effort, learners=learners or effort.learners)
    results = charts.run_study(
        effort=effort, design=design, process=charts.Process(process, variables), **given
    )
    _show_results(results, Path(given["output"], "results"), as_json)


@click.command()
@options.output("LIMITS", "The folder to write, or to reuse.")
@options.arl0
@click.option("--runs", default=Effort.calibration_runs, show_default=True, help="Fresh in-control runs.")
@options.design(windows="5,10,15")
@options.process
@click.option("--reference-rows", default=settings.MAX_REFERENCE_ROWS, show_default=True)
@options.seed
@options.workers
@options.overwrite
@output.json_option
def calibrate(process: str, variables: int, as_json: bool, **given: Any) -> None:
    """Find each statistic's limit for a simulated process."""
    design = options.take_design(given, Design())
    output.show(
        charts.calibrate(design=design, process=charts.Process(process, variables), **given).summary(),
        as_json,
    )


@click.command()
@click.argument("limits")
@options.output("DATASET", "The dataset to create.")
@click.option("--episodes", default=Effort.episodes, show_default=True)
@click.option("--reward", type=click.Choice(settings.REWARDS), default="alg1", show_default=True)
@options.seed
@options.workers
@output.json_option
def log(as_json: bool, **given: Any) -> None:
    """Store simulated episodes, with every window's statistic."""
    dataset = charts.log(**given)
    output.show({"dataset": given["output"], "episodes": len(dataset), "steps": dataset.num_steps}, as_json)


@click.command()
@click.argument("learner")
@click.argument("source", metavar="DATASET")
@options.output("POLICY", "The folder to write.")
@click.option("--network", type=click.Choice(settings.NETWORKS), help="Of pg and sac.  [default: cnn-lstm]")
@click.option("--inputs", type=click.Choice(settings.INPUTS), help="Of pg and sac.  [default: distances]")
@click.option("--reward", type=click.Choice(settings.REWARDS), help="Of neural learners.  [default: alg1]")
@click.option("--updates", type=int, help=f"Of neural learners.  [default: {Effort.updates}]")
@click.option("--learning-rate", type=float, help="Of neural learners.")
@click.option("--gamma", type=float, help="Of neural learners.  [default: 0]")
@click.option("--init", metavar="POLICY", help="Start a neural learner from these weights.")
@click.option("--device", help="A torch device, for learning from a log.")
@click.option("--online", is_flag=True, help="Let pg or sac play the chart. Give LIMITS in place of DATASET.")
@click.option("--episodes", type=int, help="To play, with --online.  [default: 30]")
@options.seed
@options.overwrite
def train(**given: Any) -> None:
    """Learn which statistic to test, from a log.

    LEARNER is mixture (which weighs all evidence, for a running chart), lightgbm, lightgbm-combined (which
    may also test MEWMA and T2), pg, sac or d3rlpy:NAME.
    """
    output.show({"policy": str(charts.train(**options.given(given)))}, as_json=False)


@click.command()
@click.argument("limits")
@click.argument("policies", nargs=-1, metavar="[POLICY]...")
@options.output("RESULTS", "The folder for tables and pictures.")
@click.option("--in-control-runs", default=Effort.in_control_runs, show_default=True)
@click.option("--shifted-runs", default=Effort.shifted_runs, show_default=True, help="For each fault.")
@options.seed
@options.workers
@options.overwrite
@output.json_option
def evaluate(as_json: bool, **given: Any) -> None:
    """Compare policies with fixed and classical charts, at one ARL0."""
    _show_results(charts.evaluate(**given), Path(given["output"]), as_json)


def _show_results(results: "Results", folder: Path, as_json: bool) -> None:
    rows = results.summary.fill_nan(None).to_dicts()
    if as_json:
        output.json_result({"results": str(folder), "charts": rows})
        return
    titles = {"arl0": "ARL0", "steady_state_arl0": "ARL0, steady"}
    titles |= {"zero_state_arl1": "shifts, zero", "steady_state_arl1": "shifts, steady"}
    titles |= {
        f"steady_state_{name}": name.replace("_", " ") for name in ("sd_times_2", "stuck_sensor", "shape")
    }
    width = max(len(row["chart"]) for row in rows)
    output.result(" " * width + "".join(f"{title:>16}" for title in titles.values()))
    for row in rows:
        cells = [
            "-" if row[f"{k}_error"] is None else f"{row[k]:.1f} ({row[f'{k}_error']:.1f})" for k in titles
        ]
        output.result(f"{row['chart']:{width}}" + "".join(f"{cell:>16}" for cell in cells))
    output.message(
        "Mean run lengths and their standard errors; the last three are steady-state. "
        f"Tables and pictures are in {folder}"
    )
