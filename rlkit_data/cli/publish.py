"""`rlkit-data publish`."""

from dataclasses import asdict
from typing import Any

import click

import rlkit_data
from rlkit_data.cli.output import json_option, json_result, result
from rlkit_data.system.wording import counted, size


@click.command()
@click.argument("dataset")
@click.argument("target", metavar="OWNER/NAME")
@click.option("--private", is_flag=True, help="Make the repository private; refuse one that is public.")
@click.option("--license", metavar="ID", help="Such as cc-by-4.0.  [default: the card's, or unknown]")
@click.option("--replace", is_flag=True, help="Replace another dataset there; the hub's history keeps it.")
@click.option("--dry-run", is_flag=True, help="Only show the card, and what would be uploaded.")
@click.option("--keep-paths", is_flag=True, help="Do not cut local paths in metadata to their last part.")
@json_option
def publish(dataset: str, target: str, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Publish a dataset to the Hugging Face hub, or to a URL such as s3://bucket/name.

    It gets the dataset, its Parquet tables and a card. Publishing again, also after a failure, sends only
    what it lacks. The token comes from HF_TOKEN or `hf auth login`.
    """
    done = rlkit_data.publish(dataset, target, dry_run=dry_run, **options)
    if as_json:
        return json_result(asdict(done))
    amount = f"{counted(len(done.files), 'file')} ({size(sum(done.files.values()))})"
    if not done.files and not done.commit:
        result(f"{done.url}: already holds revision {done.revision}")
    elif dry_run:
        for line in done.card.splitlines():
            result(line)
        result(f"{done.url}: would upload {amount} for revision {done.revision}")
    else:
        commit = f", as commit {done.commit}" if done.commit else ""
        result(f"{done.url}: uploaded {amount} for revision {done.revision}{commit}")
