"""The commands that train, judge and use runs. Loading this imports neither NumPy nor torch."""

import dataclasses
import os
import textwrap
import typing
from collections.abc import Callable
from typing import Any

import click

import rlkit_data
import rlkit_trainers
from rlkit_data.cli import output
from rlkit_data.errors import SettingError
from rlkit_trainers.config import Config
from rlkit_trainers.registry import (
    TEACHERS,
    canonical_name,
    find_algorithm,
    find_teacher,
    installed_algorithms,
)

_ENVIRONMENTS = "a Gymnasium id, bomberman, maze or arm"
_ARENAS = "a Gymnasium id, bomberman, maze, arm or showdown"
_device = click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")


def _run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Those that `train` and `teach` share."""
    options = [
        click.option("-o", "--output", required=True, metavar="RUN", help="The run folder to write."),
        click.option("--seed", type=click.IntRange(0), help="Of all that is random.  [default: 0]"),
        click.option("--max-minutes", type=click.FloatRange(0, min_open=True), help="Stop after this long."),
        click.option("--resume", is_flag=True, help="Continue RUN from its last checkpoint."),
        click.option("--init", metavar="RUN", help="Start from the weights of this run."),
        click.option("--tensorboard", is_flag=True, help="Write event files into RUN/tensorboard."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _battle_options(command: Callable[..., None]) -> Callable[..., None]:
    """Those of the environment `showdown`."""
    opponents = "heuristics, max-power, random, self or a run.  [default: heuristics]"
    options = [
        click.option("--opponent", help=f"showdown: {opponents}"),
        click.option(
            "--format", help="showdown: such as gen9randombattle.  [default: one that suits the run]"
        ),
        click.option("--team", metavar="PATH", help="showdown: a file with a team, or a folder of such."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


class _Algorithms(click.Group):
    """A subcommand for each algorithm, whose flags are the fields of its config."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(installed_algorithms())

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Algorithms"):  # By name only, as describing them would load torch.
            width, names = formatter.width - formatter.current_indent, ", ".join(self.list_commands(ctx))
            for line in textwrap.wrap(names, width, break_on_hyphens=False):
                formatter.write_text(line)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        try:
            return self.command_for(cmd_name)
        except SettingError as error:
            ctx.fail(str(error))

    def command_for(self, name: str) -> click.Command:
        name, algorithm = canonical_name(name), find_algorithm(name)

        @click.command(name, help=algorithm.__doc__)
        @click.argument("dataset")
        @output.revision_option
        @_run_options
        @_device
        def command(revision: int | str | None, **options: Any) -> None:
            options["dataset"] = _at(options["dataset"], revision)
            run = rlkit_trainers.fit(name, **{key: v for key, v in options.items() if v is not None})
            if os.environ.get("RANK", "0") == "0":  # Under torchrun, one process speaks for all.
                output.show(_kept(run), as_json=False)

        command.params += _flags(algorithm.config_class, online=False)
        return command


class _Teachers(_Algorithms):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return TEACHERS

    def command_for(self, name: str) -> click.Command:
        teacher = find_teacher(name)

        @click.command(name, help=teacher.__doc__)
        @click.option("--env", required=True, metavar="ID", help=f"What to learn: {_ENVIRONMENTS}.")
        @_run_options
        @click.option("--replay", metavar="DATASET", help="Record every training episode in this dataset.")
        @output.json_option
        def command(as_json: bool, **options: Any) -> None:
            run = rlkit_trainers.teach(name, **{key: v for key, v in options.items() if v is not None})
            output.show(_kept(run) | {"medium": _kept(run.medium)}, as_json)

        command.params += _flags(teacher.config_class, online=True)
        return command


def _at(dataset: str | None, revision: int | str | None) -> "rlkit_data.Dataset | str | None":
    """Without a revision it stays a path, so that a resumed run can open its own."""
    if revision is None:
        return dataset
    if dataset is None:
        raise click.UsageError("--revision needs --dataset.")
    return rlkit_data.load_dataset(dataset, revision)


def _kept(run: "rlkit_trainers.Run") -> dict[str, Any]:
    """Where the weights of a run are from, and how they did."""
    best = [row for row in run.metrics if row["best"]][-1]
    where = {key: best[key] for key in ("epoch", "steps") if key in best}
    network = {key: value for key, value in run.description.items() if key == "network" and value}
    return {"run": str(run.path), **network, **where, **best["validation"]}


def _flags(config: type[Config], online: bool) -> list[click.Parameter]:
    """Each defaults to None, so that a resumed run can tell what was given."""
    flags: list[click.Parameter] = []
    hints, rules = typing.get_type_hints(config), config.rules()
    for field in (field for field in dataclasses.fields(config) if field.name in config.names(online)):
        rule = rules.get(field.name, {})
        kind = next(iter(typing.get_args(hints[field.name])), hints[field.name])  # `int | None` is an int.
        name = field.name.replace("_", "-")
        default = "" if field.default is None else f"  [default: {field.default}]"
        if rule.get("choices"):
            kind = click.Choice(rule["choices"])
        flag = f"--{name}/--no-{name}" if kind is bool else f"--{name}"
        flags.append(click.Option([flag], type=kind, default=None, help=rule.get("help", "") + default))
    return flags


@click.group(cls=_Algorithms, subcommand_metavar="ALGORITHM DATASET -o RUN")
def train() -> None:
    """Train a policy or a world model from a dataset.

    `train ALGORITHM --help` lists an algorithm's settings.
    """


@click.group(cls=_Teachers, subcommand_metavar="ALGORITHM --env ID -o RUN")
def teach() -> None:
    """Train a policy by playing an environment, to fill datasets with.

    RUN keeps the best weights, and RUN/medium those about halfway from random play to them.
    `teach ALGORITHM --help` lists an algorithm's settings.
    """


@click.command()
@click.argument("run")
@click.option("--dataset", help="Judge RUN against these logged episodes.")
@output.revision_option
@click.option("--env", help=f"Judge RUN by playing {_ARENAS}.")
@click.option("--episodes", type=click.IntRange(1), default=100, show_default=True, help="Episodes to play.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the first episode.")
@click.option("--lookahead", type=click.IntRange(0), default=0, help="Steps that a dyna run searches ahead.")
@click.option("--estimate", is_flag=True, help="Estimate the return from the dataset, without playing.")
@click.option("--gamma", type=float, help="Discount of an estimate.  [default: 1; with --estimate 0.99]")
@click.option("--horizon", type=click.IntRange(1), help="Steps that --estimate counts.  [default: all]")
@click.option("--gif", metavar="FILE", help="Save the first episode as a GIF.")
@_battle_options
@_device
@output.json_option
def evaluate(as_json: bool, revision: int | str | None, **options: Any) -> None:
    """Judge a run on a dataset, or by playing.

    With --env, RUN may also be `teacher` or `random`.
    """
    if (options["dataset"] is None) == (options["env"] is None):
        raise click.UsageError("Give either --dataset or --env.")
    options["dataset"] = _at(options["dataset"], revision)
    output.show(rlkit_trainers.evaluate(**options), as_json)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "-o",
    "--output",
    "--picture",
    "picture",
    default="compare.png",
    show_default=True,
    metavar="PNG",
    help="The picture to write.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file, even if it is no earlier comparison.")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="One to show. May be repeated.")
@click.option("--env", help=f"Also judge each run by playing {_ARENAS}.")
@click.option("--episodes", type=click.IntRange(1), default=100, show_default=True, help="Episodes to play.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the first episode.")
@output.json_option
def compare(as_json: bool, **options: Any) -> None:
    """Compare runs in one table and one picture.

    Runs that differ only in their seed share a row, with the mean and the standard deviation of each metric.
    A folder of runs stands for those in it.
    """
    comparison = rlkit_trainers.compare(**options)
    if as_json:
        return output.json_result(comparison)
    from rlkit_trainers.comparison.compare import table

    output.show_table(table(comparison))
    output.message(f"picture: {comparison['picture']}")


@click.command("export-policy")
@click.argument("run")
@click.option("-o", "--output", required=True, metavar="FILE", help="Ends in .pt2 or .onnx.")
@click.option("--dataset", help="Check the file on these states.  [default: RUN's own, if it is there]")
@click.option(
    "--masks/--no-masks", default=None, help="Take action_masks.  [default: if RUN learnt with them]"
)
@click.option("--history/--no-history", default=True, help="Take the past as inputs, if RUN reads it.")
@click.option("--overwrite", is_flag=True, help="Replace FILE.")
@output.json_option
def export_policy(as_json: bool, **options: Any) -> None:
    """Write a run's policy as a torch.export program or as ONNX.

    The file maps a batch of states to the run's greedy actions, with torch or onnxruntime alone. It is kept
    only if it acts as the run does.
    """
    exported = rlkit_trainers.export_policy(**options)
    if as_json:
        return output.json_result(exported)
    inputs = [["input", name, kind] for name, kind in exported["inputs"].items()]
    output.show_table([*inputs, ["output", "actions", exported["actions"]]])
    checked = " and ".join(f"{count} {kind}" for kind, count in exported["checked"].items())
    output.result(f"{exported['file']} acts as the run does on {checked} states")


@click.command()
@click.option("-o", "--output", required=True, metavar="DATASET", help="The dataset to create or add to.")
@click.option("--env", default="bomberman", show_default=True, help=f"What to play: {_ARENAS}.")
@click.option("--policy", default="teacher", show_default=True, help="Who acts: teacher, random or a run.")
@click.option("--episodes", type=click.IntRange(1), default=100, show_default=True, help="Episodes to play.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of all the episodes.")
@click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one for each core]")
@click.option("--raw", is_flag=True, help="Write a folder of episode_XXXXXX.pt instead of a dataset.")
@click.option("--game-states/--no-game-states", default=True, help="Keep each step's full state.")
@click.option("--labels/--no-labels", default=True, help="Keep the teacher's advice as teacher_actions.")
@click.option(
    "--explore",
    type=click.Choice(["epsilon-greedy", "boltzmann", "ucb", "thompson"]),
    help="How to leave the policy's best action.  [default: never; in showdown, --epsilon 0.2]",
)
@click.option("--epsilon", type=float, help="epsilon-greedy: the chance of a random action.  [default: 0.1]")
@click.option("--temperature", type=float, help="boltzmann: what scores are divided by.  [default: 1]")
@click.option("--uncertainty", type=float, help="ucb, thompson: how far scores may be off.  [default: 1]")
@_battle_options
@output.json_option
def collect(as_json: bool, **options: Any) -> None:
    """Play episodes and store them.

    With --policy RUN the student acts and the teacher labels, which is a round of DAgger.
    """
    output.show(rlkit_trainers.collect(**options), as_json)
