"""A running chart's state in one safetensors file, from which it goes on as if it had never stopped."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors.numpy
import xxhash
from safetensors import SafetensorError

from rlkit_data.errors import RunError, StorageError
from rlkit_data.system.atomic import atomic_file
from rlkit_trainers.charts.fitted.watching.incidents import Grouping, Incident
from rlkit_trainers.charts.fitted.watching.monitor import Monitor

VERSION = 1
_DESCRIPTION = "description"  # The array that holds JSON.


def save_state(path: Path, monitor: Monitor, grouping: Grouping) -> None:
    arrays = monitor.state()
    description = {"version": VERSION, "chart": _identity(monitor), "checksum": _checksum(arrays)}
    description |= {"incident": grouping.open and asdict(grouping.open), "weights": grouping.weights}
    arrays[_DESCRIPTION] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path, durable=True) as file:
            file.write(safetensors.numpy.save(arrays))
    except OSError as error:
        raise StorageError(f"{path} cannot be written ({error.strerror}). Choose another file.") from None


def restore_state(path: Path, monitor: Monitor, grouping: Grouping) -> None:
    afresh = "Name a new file to start afresh."
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        description = json.loads(arrays.pop(_DESCRIPTION).tobytes())
        if description["version"] > VERSION:
            raise RunError(f"{path} is from a newer release (version {description['version']}). Upgrade.")
        if description["chart"] != _identity(monitor):
            raise RunError(f"{path} is the state of another chart. Give it to that one. {afresh}")
        if description["checksum"] != _checksum(arrays):
            raise ValueError
        monitor.restore(arrays)
        if description["incident"]:
            grouping.incidents, grouping.weights = (
                [Incident(**description["incident"])],
                description["weights"],
            )
    except RunError:
        raise
    except (OSError, ValueError, TypeError, LookupError, SafetensorError):
        raise RunError(f"{path} is damaged, or no state that `chart monitor` saved. {afresh}") from None


def _identity(monitor: Monitor) -> str:
    chart = monitor.chart
    limits = np.array([*chart.control_limits.values(), chart.seed], float)
    return _checksum(
        {"reference": chart.detector.reference, "centre": chart.forecast.centre, "limits": limits}
    )


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
