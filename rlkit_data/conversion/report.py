"""What a conversion did."""

from collections import Counter
from dataclasses import dataclass, field

from rlkit_data.conversion.summary import Summary
from rlkit_data.converter import Rejected
from rlkit_data.errors import RlkitError


@dataclass
class Report:
    """
    Attributes:
        revision: the one committed, or None if there was nothing new.
        files, episodes, steps: what was added, or in a dry run would be.
        skipped: files that the dataset already had.
        removed: episodes that were replaced.
        ignored: stray files, by relative path.
        notes: renamings and the like, each with how often it applied.
        warnings: what the user should act on.
        doubts: the readings among those that the content could not confirm, each with its files.
        summaries: how each kind of input was read.
        others: by path, the further datasets beside this one, for episodes of kinds that it cannot hold.
            Their rejections, notes and warnings are in this report.
    """

    revision: int | None = None
    files: int = 0
    episodes: int = 0
    steps: int = 0
    skipped: int = 0
    removed: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    doubts: dict[str, list[str]] = field(default_factory=dict)
    summaries: list[Summary] = field(default_factory=list)
    others: dict[str, "Report"] = field(default_factory=dict)


class ConversionError(RlkitError):
    """Nothing was committed. `report.rejected` says why."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report
        for rejected in report.rejected[:5]:  # A traceback shows these.
            self.add_note(f"{rejected.source}: {rejected.reason}")
