"""All that fitting a chart finds, and that monitoring needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlkit_trainers.charts.fitted.dependence import Forecast
from rlkit_trainers.charts.fitted.drift import Drift
from rlkit_trainers.charts.fitted.reading.variables import Variables
from rlkit_trainers.charts.policies import Mixture
from rlkit_trainers.charts.rules import Rule
from rlkit_trainers.charts.run_lengths import Limits
from rlkit_trainers.charts.statistics.detector import Detector


@dataclass(frozen=True, eq=False, repr=False)
class ChartParameters:
    """A chart without its state.

    Attributes:
        threshold: the excess of the chosen statistic, in standard deviations, past which it alarms.
        report: how it was fitted, with `notes` and `warnings`, as JSON data.
        drift: None if it follows no variable's.
    """

    variables: Variables
    forecast: Forecast
    detector: Detector
    limits: Limits
    rule: Rule
    threshold: float
    seed: int
    report: dict[str, Any] = field(default_factory=dict)
    policy: Path | None = None
    drift: Drift | None = None

    def __repr__(self) -> str:
        return f"<Chart of {len(self.variables.levels)} variables: {', '.join(self.control_limits)}>"

    @property
    def control_limits(self) -> dict[str, float]:
        """For each statistic that can alarm, the value past which it does."""
        if isinstance(self.rule, Mixture):
            return {"mixture": self.threshold}
        limits = self.limits.limits + self.threshold * self.limits.spreads
        return {self.detector.design.names[choice]: float(limits[choice]) for choice in self.rule.choices}
