"""`rlkit-data compact` and `rlkit-data gc`."""

import click

import rlkit_data
from rlkit_data.cli.output import message, result
from rlkit_data.system.wording import counted, size


@click.command()
@click.argument("dataset")
def compact(dataset: str) -> None:
    """Join small segments, as a new revision with the same episodes."""
    if revision := rlkit_data.compact(dataset):
        result(f"{dataset}: revision {revision}. Earlier ones keep their files until `gc --keep 1`.")
    else:
        result(f"{dataset}: already compact")


@click.command()
@click.argument("dataset")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Also expire all but the last N revisions.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def gc(dataset: str, keep: int | None, dry_run: bool) -> None:
    """Delete what killed writers left, and old revisions if asked."""
    collected = rlkit_data.gc(dataset, keep=keep, dry_run=dry_run)
    what = (
        f"{counted(len(collected.revisions), 'revision')} and {counted(len(collected.segments), 'segment')}"
    )
    result(f"{dataset}: {'would delete' if dry_run else 'deleted'} {what} ({size(collected.bytes)})")
    if collected.pins:
        message(
            "Kept further revisions, as a writer is committing on them. Run again later or, if that writer "
            f"was killed, first delete {', '.join(collected.pins)}."
        )
