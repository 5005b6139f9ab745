"""Teams from files, for the formats that do not hand them out."""

import random
from pathlib import Path

from poke_env.teambuilder import ConstantTeambuilder, Teambuilder

from rlkit_data.errors import FormatError
from rlkit_data.system.text import encoding_of

_ADVICE = "Save one team in each file, as Showdown's teambuilder exports it."


class TeamPool(Teambuilder):
    """Draws each battle's team from those in a folder, or gives the one in a file."""

    def __init__(self, path: Path, seed: int) -> None:
        paths = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
        if not paths:
            raise FormatError(f"{path} is empty. {_ADVICE}")
        self._teams, self._random = list(map(_read_team, paths)), random.Random(seed)

    def yield_team(self) -> str:
        return self._random.choice(self._teams)


def _read_team(path: Path) -> str:
    """In the packed form."""
    try:
        data = path.read_bytes()
        lines = encoding_of(data).decode(data).removeprefix("\ufeff").strip().splitlines()
        return ConstantTeambuilder("\n".join(map(str.strip, lines))).yield_team()
    except OSError as error:
        raise FormatError(f"{path} cannot be read ({error.strerror}). Check --team.") from None
    except (AssertionError, AttributeError, IndexError, KeyError, ValueError) as error:
        raise FormatError(f"{path} is not a team ({error}). {_ADVICE}") from None
