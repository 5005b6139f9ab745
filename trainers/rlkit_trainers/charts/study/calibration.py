"""`calibrate`: a simulated reference set, and the limits that give each statistic a stated ARL0."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rlkit_data.errors import RunError, SettingError
from rlkit_data.system.atomic import atomic_output
from rlkit_data.system.seeding import derive_key
from rlkit_trainers.charts.rules import Runs
from rlkit_trainers.charts.run_lengths import MAX_STREAM, Limits, Stream, stream_length
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import MAX_REFERENCE_ROWS, Design, Effort, check_arl0
from rlkit_trainers.charts.statistics.detector import Detector
from rlkit_trainers.charts.study.simulation import Process, generator
from rlkit_trainers.config import check_range


@dataclass(frozen=True)
class Calibration:
    """A reference set with its limits, and the in-control stream that set them, for calibrating policies.

    Attributes:
        settings: all that it follows from, as JSON data.
    """

    settings: dict[str, Any]
    process: Process
    detector: Detector
    limits: Limits
    stream: Stream

    @property
    def arl0(self) -> float:
        return self.settings["arl0"]

    @cached_property
    def pieces(self) -> Runs:
        return self.pieces_of(self.stream)

    def pieces_of(self, stream: Stream) -> Runs:
        excess = self.limits.excess(stream.statistics(self.detector))
        return Runs(excess, stream.pool, stream.order[stream.pieces], stream.evidence(self.detector))

    def runs(self, rows: np.ndarray, contrasts: np.ndarray) -> Runs:
        """Charts that start afresh on `rows` [R, T, d]."""
        excess = self.limits.excess(self.detector.statistics(rows, contrasts))
        return Runs.of(excess, rows, self.detector.evidence.of(rows))

    def summary(self) -> dict[str, dict[str, float]]:
        each = zip(self.detector.design.names, self.limits.limits, self.limits.spreads, strict=True)
        return {name: {"limit": float(limit), "spread": float(spread)} for name, limit, spread in each}


def in_control_stream(
    process: Process, detector: Detector, runs: int, arl0: float, *name: int | str
) -> Stream:
    """Fresh rows for about so many runs. `name` seeds them, and its first part labels the progress bar."""
    check_range("The number of runs", runs, 10, int(MAX_STREAM / arl0))
    rows = process.rows(1, stream_length(runs, arl0), generator("rows", *name))[0]
    return Stream.watch(detector, rows, np.arange(len(rows)), derive_key("forests", *name), str(name[0]))


def calibrate(
    output: Location,
    *,
    arl0: float = 200,
    runs: int = Effort.calibration_runs,
    design: Design | None = None,
    process: Process | None = None,
    reference_rows: int = MAX_REFERENCE_ROWS,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
) -> Calibration:
    """Find and save limits, on about `runs` fresh in-control runs. Those already in `output` are reused."""
    design, process = design or Design(), process or Process()
    check_arl0(arl0)
    check_range("reference_rows", reference_rows, 10, MAX_REFERENCE_ROWS)
    if not design.windows:
        raise SettingError("A study needs at least one window.")
    settings: dict[str, Any] = {"arl0": float(arl0), "runs": runs, "reference_rows": reference_rows}
    settings |= {"seed": seed, "process": json.loads(json.dumps(asdict(process), default=_as_data))}
    settings["design"] = asdict(design) | {"windows": list(design.windows)}
    if type(process) is not Process:
        settings["process"]["class"] = type(process).__name__
    drawn = process.rows(1, reference_rows, generator("reference", seed))[0]
    if ChartFolder(output, "limits").exists() and not overwrite:
        earlier = _open(output, process, workers)
        for name, value in settings.items():
            if earlier.settings[name] != value:
                raise RunError(
                    f"{output} holds limits for {name} {earlier.settings[name]}, not {value}. "
                    "Choose another folder, or pass --overwrite."
                )
        if type(process) is not Process and not np.allclose(drawn, earlier.detector.reference, 1e-4, 1e-30):
            raise RunError(
                f"{output} holds limits for a {type(process).__name__} that gave other rows than this one. "
                "Pass that process, drawing only from `random`; or choose another folder."
            )
        return earlier
    ChartFolder(output, "limits").check_replaceable(overwrite)
    detector = Detector(drawn, design, workers)
    stream = in_control_stream(process, detector, runs, arl0, "calibrate", seed)
    calibration = Calibration(
        settings, process, detector, Limits.find(stream.statistics(detector), arl0), stream
    )
    arrays = {"reference": detector.reference, "rows": stream.pool, "contrasts": stream.contrasts}
    with atomic_output(output, overwrite=overwrite) as draft:
        ChartFolder(draft, "limits").save({"settings": settings, "statistics": calibration.summary()}, arrays)
    return calibration


def _as_data(value: Any) -> Any:
    """A field of a subclass of `Process`, for JSON."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__


def load_calibration(folder: Location | Calibration, workers: int | None = None) -> Calibration:
    return folder if isinstance(folder, Calibration) else _open(folder, None, workers)


def _open(folder: Location, process: Process | None, workers: int | None) -> Calibration:
    with ChartFolder(folder, "limits").opened() as (description, arrays):
        settings = description["settings"]
        if process is None and (own := settings["process"].get("class")):
            raise RunError(
                f"{folder} holds limits for your own process {own}, and no folder holds code. In its "
                f"place, pass what `calibrate(folder, process={own}(...))` returns: that reuses these limits."
            )
        detector = Detector(arrays["reference"], Design(**settings["design"]), workers)
        each = [description["statistics"][name] for name in detector.design.names]
        limits = Limits(*(np.array([entry[key] for entry in each], float) for key in ("limit", "spread")))
        stream = Stream(arrays["rows"], np.arange(len(arrays["rows"])), arrays["contrasts"])
        return Calibration(settings, process or Process(**settings["process"]), detector, limits, stream)
