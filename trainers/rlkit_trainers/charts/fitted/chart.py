"""A fitted chart, and its folder."""

import shutil
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_data.system.atomic import atomic_output
from rlkit_trainers.charts.fitted.dependence import Forecast
from rlkit_trainers.charts.fitted.drift import Drift
from rlkit_trainers.charts.fitted.parameters import ChartParameters
from rlkit_trainers.charts.fitted.reading.labels import open_labels
from rlkit_trainers.charts.fitted.reading.sources import open_source
from rlkit_trainers.charts.fitted.reading.variables import Variables
from rlkit_trainers.charts.fitted.watching.monitor import Alarm, Monitor
from rlkit_trainers.charts.fitted.watching.monitoring import Monitoring
from rlkit_trainers.charts.policies import Mixture, load_rule
from rlkit_trainers.charts.rules import Highest
from rlkit_trainers.charts.run_lengths import Limits
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import GAP, Design
from rlkit_trainers.charts.statistics.detector import Detector
from rlkit_trainers.config import check_range

POLICY = "policy"  # The folder, within a chart's, of a copy of its policy.


@dataclass(frozen=True, eq=False, repr=False)
class Chart(ChartParameters):
    """Watches rows for a change from its reference. `fit_chart` makes one, and `load_chart` opens one."""

    control_limits = ChartParameters.control_limits  # Public here, as the base class is not.

    def monitor(
        self,
        rows: Any,
        *,
        encoding: str | None = None,
        decimal: str | None = None,
        labels: str | None = None,
        normal: str | None = None,
        gap: int = GAP,
        state: Location | None = None,
    ) -> Monitoring:
        """Watch rows from a fresh start: a file, a data frame, a mapping of columns, or an array [N, p].

        Columns match by name, and those of an array by their order. The chart starts afresh after each alarm.
        An open binary file, such as `sys.stdin.buffer`, is read as its rows come.

        Args:
            encoding, decimal: of a file, as for `rlkit_data.delimited.open_table`.
            labels, normal: a column that marks known faults to `score` against, and its label of normal rows.
            gap: alarms that are at most so many rows apart are one incident.
            state: a file that `Monitoring.save_state` wrote. If it exists, the chart goes on from there.
        """
        check_range("gap", gap, 0, 10**9)
        source = open_source(rows, encoding, decimal, len(self.variables.levels))
        return Monitoring(self, source, open_labels(source, labels, normal), gap, state)

    def update(self, row: Any) -> Alarm | None:
        """Watch one more row, a mapping or a sequence. The alarms are the same as from `monitor`."""
        named = hasattr(row, "keys")
        rows = (
            {name: [value] for name, value in dict(row).items()}
            if named
            else [np.ravel(np.array(row, object))]
        )
        (part,) = self.variables.read(open_source(rows))[0]
        alarms = self._live.feed(part.rows, part.times).alarms
        return alarms[0] if alarms else None

    def reset(self) -> None:
        """Make `update` forget all rows."""
        vars(self).pop("_live", None)

    @cached_property
    def _live(self) -> Monitor:
        return Monitor(self)

    def save(self, folder: Location, *, overwrite: bool = False) -> None:
        ChartFolder(folder, "chart").check_replaceable(overwrite)
        description = {
            "report": self.report,
            "variables": asdict(self.variables),
            "design": asdict(self.detector.design),
            "choices": None if self.policy else list(self.rule.choices),
            "threshold": self.threshold,
            "seed": self.seed,
        }
        arrays = {"reference": self.detector.reference, **vars(self.forecast), **vars(self.limits)}
        if self.drift:
            arrays |= {f"drift.{name}": values for name, values in self.drift._asdict().items()}
        if isinstance(self.rule, Mixture):
            arrays |= {"mixture.slopes": self.rule.slopes, "mixture.offsets": self.rule.offsets}
        if self.drift or isinstance(self.rule, Mixture):
            description["version"] = 2
        with atomic_output(folder, overwrite=overwrite) as draft:
            ChartFolder(draft, "chart").save(description, arrays)
            if self.policy:
                shutil.copytree(self.policy, draft / POLICY)


def load_chart(run: Location, *, workers: int | None = None) -> Chart:
    """The chart that `rlkit-data chart fit` wrote."""
    with ChartFolder(run, "chart").opened() as (description, arrays):
        variables, choices = Variables(**description["variables"]), description["choices"]
        detector = Detector(arrays["reference"], Design(**description["design"]), workers)
        forecast = Forecast(*(arrays[spec.name] for spec in fields(Forecast)))
        limits, width = Limits(arrays["limits"], arrays["spreads"]), detector.reference.shape[1]
        if len(variables.owners) != width or len(detector.design.names) != len(limits.limits):
            raise ValueError("chart.json does not describe chart.safetensors")
        rest = float(description["threshold"]), int(description["seed"]), dict(description["report"])
        drift = (
            Drift(*(arrays[f"drift.{name}"] for name in Drift._fields)) if "drift.gains" in arrays else None
        )
        if choices is not None:
            weights = [arrays[name] for name in ("mixture.slopes", "mixture.offsets") if name in arrays]
            rule = Mixture(tuple(choices), *weights) if weights else Highest(tuple(choices))
            return Chart(variables, forecast, detector, limits, rule, *rest, None, drift)
    policy = Path(run).expanduser() / POLICY
    learnt = load_rule(policy, detector.design, width)
    return Chart(variables, forecast, detector, limits, learnt, *rest, policy, drift)
