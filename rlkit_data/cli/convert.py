"""`rlkit-data convert` and `rlkit-data formats`."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from rlkit_data.cli.output import json_option, json_result, message, result
from rlkit_data.cli.video import video_options
from rlkit_data.system.wording import counted, some

if TYPE_CHECKING:
    from rlkit_data.conversion import Report

_PARTLY_DONE = 3
_NAMES_A_LINE = 20
_FLAG_PREFIX = "flag_"


class _WithConverterFlags(click.Command):
    """Adds the converters' own flags, which means importing them, only once this command is chosen."""

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        from rlkit_data.converter import installed_converters

        taken = {option for parameter in self.params for option in parameter.opts}
        flags = {name: getattr(converter, "FLAGS", ()) for name, converter in installed_converters().items()}
        for flag in (flag for own in flags.values() for flag in own):
            if f"--{flag.name}" not in taken:
                taken.add(f"--{flag.name}")
                names = [f"--{flag.name}", _FLAG_PREFIX + flag.name.replace("-", "_")]
                users = ", ".join(name for name, own in flags.items() if flag in own)
                self.params.append(click.Option(names, is_flag=flag.switch, help=f"[{users}] {flag.help}"))
        return super().make_context(*args, **kwargs)


def _renames(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        old, equals, new = pair.rpartition("=")
        if not (old and equals) or old in renames:
            raise click.BadParameter(f"'{pair}' is not OLD=NEW with a new OLD, such as obs_t=states.")
        renames[old] = new
    return renames


def _known(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    from rlkit_data.converter import installed_converters
    from rlkit_schemas.named import NAMED_SCHEMAS

    known = NAMED_SCHEMAS if parameter.name == "schema" else installed_converters()
    return name and click.Choice(list(known)).convert(name, parameter, context)


def _known_layouts(context: click.Context, parameter: click.Parameter, names: str | None) -> str | None:
    from rlkit_data.converter import known_layouts

    choice = click.Choice(known_layouts())
    return names and ",".join(choice.convert(name.strip(), parameter, context) for name in names.split(","))


class _LayoutOption(click.Option):
    """Its values are the converters', which are imported only once this command's help is shown."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from rlkit_data.converter import known_layouts

        self.help = f"What the rows mean, if the content cannot tell: {', '.join(known_layouts())}."
        return super().get_help_record(ctx)


@click.command(cls=_WithConverterFlags)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("-o", "--output", metavar="DATASET", help="A folder or URL; created or added to.")
@click.option("--dry-run", is_flag=True, help="Write nothing, and show how each kind of input is read.")
@click.option(
    "--from", "converter", metavar="FORMAT", callback=_known, help="By default found from the content."
)
@click.option(
    "--schema", metavar="NAME", callback=_known, help="A named schema; by default found from the content."
)
@click.option(
    "--time-limit",
    type=click.IntRange(1),
    metavar="N",
    help="Episodes of N steps are truncated, and a log without ends is cut there.",
)
@click.option(
    "--map",
    "renames",
    multiple=True,
    metavar="OLD=NEW",
    callback=_renames,
    help="Rename a key or column; OLD= drops it. In tables, x,y=states and 'x*=states' join columns.",
)
@click.option("--layout", metavar="NAME", callback=_known_layouts, cls=_LayoutOption)
@click.option(
    "--action-space",
    metavar="NAME",
    help="For whole-number actions, continuous or discrete. For battles, singles, doubles or vgc.",
)
@click.option(
    "--encoding", metavar="NAME", help="Of text, such as shift_jis; by default Unicode or Windows-1252."
)
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark in text tables.")
@video_options
@click.option("--replace", is_flag=True, help="Drop earlier episodes from files of the same name.")
@click.option("--strict", is_flag=True, help="Commit nothing if any input is rejected, or read with a doubt.")
@click.option("--trust-pickle", is_flag=True, help="Let pickles run any code they name.")
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes; by default one for each core."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def convert(sources: tuple[str, ...], output: str | None, **options: Any) -> None:
    """Convert files and folders of logs, or add the new ones to a dataset."""
    from rlkit_data import conversion

    if output is None and not options["dry_run"]:
        raise click.UsageError("Missing option '-o' / '--output'. With --dry-run it may be left out.")
    flags = {}
    for parameter in click.get_current_context().command.params:
        if (
            parameter.name
            and parameter.name.startswith(_FLAG_PREFIX)
            and (value := options.pop(parameter.name))
        ):
            flags[parameter.opts[0].removeprefix("--")] = value
    try:
        report = conversion.convert(sources, output, flags=flags, **options)
    except conversion.ConversionError as error:
        _explain(error.report)
        raise
    _explain(report)
    is_dry = options["dry_run"]
    for name, part in {"dry run" if is_dry else str(output): report, **report.others}.items():
        for line in (line for summary in part.summaries for line in summary.lines()) if is_dry else ():
            result(line)
        result(f"{name}: {_totals(part, is_dry, len(report.rejected) if part is report else 0)}")
    if report.rejected:
        raise SystemExit(_PARTLY_DONE)


def _totals(report: "Report", is_dry: bool, rejected: int) -> str:
    found = f"{counted(report.episodes, 'episode')} ({counted(report.steps, 'step')})"
    parts = {
        f"revision {report.revision}: added {found} from {counted(report.files, 'file')}": report.revision,
        f"would add {found} from {counted(report.files, 'file')}": is_dry,
        "nothing new": not (report.revision or is_dry),
        f"replaced {counted(report.removed, 'episode')}": report.removed,
        f"skipped {counted(report.skipped, 'file')} that it already has": report.skipped,
        f"rejected {counted(rejected, 'input')}": rejected,
    }
    return "; ".join(part for part, applies in parts.items() if applies)


def _explain(report: "Report") -> None:
    if report.ignored:
        message(f"note: ignored {counted(len(report.ignored), 'stray file')}: {some(report.ignored, 5)}")
    for note, files in report.notes.items():
        message(f"note: {note} ({counted(files, 'file')})")
    if report.others:
        message("note: These episodes are of kinds that no one dataset can hold, so each kind has its own.")
    by_reason: dict[str, list[str]] = {}
    for rejected in dict.fromkeys(report.rejected):
        by_reason.setdefault(rejected.reason, []).append(rejected.source)
    for reason, names in by_reason.items():
        for start in range(0, len(names), _NAMES_A_LINE):
            message(f"rejected {', '.join(names[start : start + _NAMES_A_LINE])}: {reason}")
    layouts: Counter[tuple[str, str]] = Counter()
    for summary in report.summaries:
        layouts[summary.layout, summary.format] += summary.files
    if parts := [f"{name} ({format}, {counted(files, 'file')})" for (name, format), files in layouts.items()]:
        message(f"layout: {'; '.join(parts)}")
    for warning in report.warnings:
        message(f"warning: {warning}")


@click.command()
@json_option
def formats(as_json: bool) -> None:
    """List the formats that `convert` reads and `export` writes."""
    from rlkit_data.converter import installed_converters
    from rlkit_data.export import TARGETS

    converters = sorted(installed_converters().items())
    read = {name: (converter.__doc__ or "").strip().partition("\n")[0] for name, converter in converters}
    if as_json:
        return json_result({"convert": read, "export": TARGETS})
    width = max(map(len, [*read, *TARGETS]))
    for title, listed in (("convert finds these by their content:", read), ("export --to writes:", TARGETS)):
        result(title)
        for name, description in listed.items():
            result(f"  {name:{width}}  {description}")
