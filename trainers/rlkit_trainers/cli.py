"""The commands `train`, `evaluate` and `collect`. Loading this module imports neither NumPy nor torch."""

import dataclasses
import os
import typing
from collections.abc import Mapping
from typing import Any

import click

import rlkit_trainers
from rlkit_data.cli import output
from rlkit_trainers.config import Config
from rlkit_trainers.registry import algorithm_modules, find_algorithm

_device = click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")


class _Algorithms(click.Group):
    """A subcommand for each algorithm, whose flags are the fields of its config."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(algorithm_modules())

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Algorithms"):  # By name only, as describing them would load torch.
            formatter.write_text(", ".join(self.list_commands(ctx)))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in algorithm_modules():
            ctx.fail(f"There is no algorithm {cmd_name!r}. Choose from {', '.join(self.list_commands(ctx))}.")
        algorithm = find_algorithm(cmd_name)

        @click.command(cmd_name, help=algorithm.__doc__)
        @click.argument("dataset")
        @click.option("-o", "--output", required=True, metavar="RUN", help="The run folder to write.")
        @click.option("--seed", type=click.IntRange(0), help="Of weights, split and order.  [default: 0]")
        @click.option("--max-minutes", type=click.FloatRange(0, min_open=True), help="Stop after this long.")
        @click.option("--resume", is_flag=True, help="Continue RUN exactly where its last checkpoint was.")
        @click.option("--init", metavar="RUN", help="Start from the weights of this run.")
        @_device
        def command(**options: Any) -> None:
            run = rlkit_trainers.fit(cmd_name, **{key: v for key, v in options.items() if v is not None})
            if os.environ.get("RANK", "0") == "0":  # Under torchrun, one process speaks for all.
                best = [row for row in run.metrics if row["best"]][-1]
                show({"run": str(run.path), "epoch": best["epoch"], **best["validation"]}, as_json=False)

        command.params += _flags(algorithm.config_class)
        return command


def _flags(config: type[Config]) -> list[click.Parameter]:
    """Each defaults to None, so that a resumed run can tell what was given."""
    flags: list[click.Parameter] = []
    hints, rules = typing.get_type_hints(config), config.rules()
    for field in dataclasses.fields(config):
        rule = rules.get(field.name, {})
        kind = next(iter(typing.get_args(hints[field.name])), hints[field.name])  # `int | None` is an int.
        name = field.name.replace("_", "-")
        default = "" if field.default is None else f"  [default: {field.default}]"
        if kind is bool:
            flags.append(
                click.Option([f"--{name}/--no-{name}"], default=None, help=rule.get("help", "") + default)
            )
            continue
        if rule.get("choices"):
            kind = click.Choice(rule["choices"])
        flags.append(click.Option([f"--{name}"], type=kind, help=rule.get("help", "") + default))
    return flags


@click.group(cls=_Algorithms, subcommand_metavar="ALGORITHM DATASET -o RUN")
def train() -> None:
    """Train a policy or a world model from a dataset.

    `train ALGORITHM --help` lists an algorithm's settings.
    """


@click.command()
@click.argument("run")
@click.option("--dataset", help="Judge RUN against these logged episodes.")
@click.option("--env", help="Judge RUN by playing bomberman, maze or a Gymnasium id.")
@click.option("--episodes", type=click.IntRange(1), default=100, show_default=True, help="Episodes to play.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the first episode.")
@click.option("--lookahead", type=click.IntRange(0), default=0, help="Steps that a dyna run searches ahead.")
@click.option("--gif", metavar="FILE", help="Save the first episode as a GIF.")
@_device
@output.json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Judge a run on a dataset, or by playing.

    With --env, RUN may also be `teacher` or `random`.
    """
    if (options["dataset"] is None) == (options["env"] is None):
        raise click.UsageError("Give either --dataset or --env.")
    show(rlkit_trainers.evaluate(**options), as_json)


@click.command()
@click.option("-o", "--output", required=True, metavar="DATASET", help="The dataset to create or add to.")
@click.option("--env", default="bomberman", show_default=True, help="bomberman, maze or a Gymnasium id.")
@click.option("--policy", default="teacher", show_default=True, help="Who acts: teacher, random or a run.")
@click.option("--episodes", type=click.IntRange(1), default=100, show_default=True, help="Episodes to play.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of all the episodes.")
@click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one for each core]")
@click.option("--raw", is_flag=True, help="Write a folder of episode_XXXXXX.pt instead of a dataset.")
@click.option("--game-states/--no-game-states", default=True, help="Keep each step's full state.")
@click.option("--labels/--no-labels", default=True, help="Keep the teacher's advice as teacher_actions.")
@output.json_option
def collect(as_json: bool, **options: Any) -> None:
    """Play episodes and store them.

    With --policy RUN the student acts and the teacher labels, which is a round of DAgger.
    """
    show(rlkit_trainers.collect(**options), as_json)


def show(result: Mapping[str, Any], as_json: bool, indent: str = "") -> None:
    """Print a result as JSON, or as aligned lines."""
    if as_json:
        output.json_result(result)
        return
    width = max(map(len, result), default=0)
    for key, value in result.items():
        nested = isinstance(value, Mapping)
        output.result(f"{indent}{key.replace('_', ' '):{width}}  {'' if nested else _text(value)}".rstrip())
        if nested:
            show(value, as_json, indent + "  ")


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)
