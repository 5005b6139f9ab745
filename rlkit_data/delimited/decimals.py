"""A table's decimal mark. `21.500` and `21,500` read either way, so other cells have to decide."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rlkit_data.delimited.cells import OTHER_MARK, Survey
from rlkit_data.errors import RlkitError

MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Decimal:
    """Unless it is `certain`, a column with commas is not read as numbers."""

    mark: str
    certain: bool = True
    warning: str | None = None


def named_decimal(name: str) -> Decimal:
    if name not in MARKS:
        raise RlkitError(f"--decimal is '{name}'. Choose one of {', '.join(MARKS)}.")
    return Decimal(MARKS[name])


def find_decimal(surveys: Sequence[Survey], separator: str) -> Decimal:
    """The mark that more columns can only be read with."""
    # For each mark, the columns that have it and read either way, with different values.
    open_to = {mark: [s for s in surveys if mark in s.marked and not s.misfits] for mark in OTHER_MARK}
    usual = "," if separator == ";" else "."  # Spreadsheets use semicolons where the comma is taken.
    votes = _votes([survey for survey in surveys if not survey.words])
    if not votes:  # A column with `0,1` and `none` may be text, so it turns no decimals into thousands.
        votes = _votes(surveys)
        for mark in {".", usual}:
            if open_to[mark]:
                del votes[OTHER_MARK[mark]]
    lead = votes[","] - votes["."]
    hinted = usual == "," and bool(votes[","] or open_to[","])
    mark = "," if lead > 0 or (lead == 0 and hinted) else "."
    if separator == "," and len(open_to["."]) > lead:  # Commas in quotes are more often lists than numbers.
        mark = "."

    other, certain = OTHER_MARK[mark], bool(votes) or hinted
    unsure = open_to[mark] + (open_to[other] if certain else [])
    if votes[other] or (not votes and open_to["."] and separator in ";\t" and len(surveys) > 1):
        doubted = unsure
    else:  # Thousands marks where the separator speaks for decimal marks.
        doubted = open_to[other] if certain and other == usual and separator in ",;" else []
    return Decimal(mark, certain, _warning(doubted[0], mark) if doubted else None)


def _votes(surveys: Sequence[Survey]) -> Counter[str]:
    return Counter(OTHER_MARK[mark] for s in surveys if len(s.misfits) == 1 for mark in s.misfits)


def _warning(survey: Survey, mark: str) -> str:
    written = min(survey.marked, key=survey.marked.__getitem__)
    role = "a decimal mark" if written == mark else "a mark between thousands"
    taken, other = sorted(MARKS, key=lambda name: MARKS[name] != mark)
    return (
        f"the '{written}' in column '{survey.name}' may mark decimals or thousands, and was read as {role}. "
        f"Confirm it with --decimal {taken}, or choose --decimal {other}."
    )
