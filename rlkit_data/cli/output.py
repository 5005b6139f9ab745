"""How commands print: results to standard output, messages to standard error."""

import json
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
revision_option = click.option("--revision", type=click.IntRange(1), help="By default the latest.")


def result(text: str) -> None:
    click.echo(_printable(text))


def message(text: str) -> None:
    click.echo(_printable(text), err=True)


def json_result(content: Any) -> None:
    click.echo(json.dumps(content, indent=2))


def _printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
