"""Small reads that tell formats apart: a file's first bytes, and the JSON that describes a folder."""

import json
from pathlib import Path
from typing import Any

from rlkit_converters.reading.limits import ALWAYS_ALLOWED
from rlkit_data.errors import FormatError


def starts_with(path: Path, signature: bytes | tuple[bytes, ...]) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16).startswith(signature)


def read_json(path: Path) -> dict[str, Any]:
    if path.stat().st_size > ALWAYS_ALLOWED:
        raise FormatError(
            f"{path.name} is over {ALWAYS_ALLOWED >> 20} MiB, too large to be real. Restore it."
        )
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"{path.name} is cut off or damaged ({error}). Copy it again.") from None
