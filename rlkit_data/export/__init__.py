"""Giving a dataset to other tools. See docs/data/exporting.md."""

from typing import TYPE_CHECKING

from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_data.export.driver import export
    from rlkit_data.export.parquet import write_episodes, write_steps

__all__ = ["EXPORT_VERSION", "MARK", "REPEATED", "TARGETS", "export", "write_episodes", "write_steps"]

TARGETS = {
    "parquet": "tables of steps and episodes; converts back unchanged",
    "minari": "a Minari dataset folder, in HDF5",
    "d3rlpy": "a file for ReplayBuffer.load",
    "d4rl": "one flat HDF5 file",
    "pickle": "a list of dicts, one for each episode; converts back unchanged",
}
"""Each is a module here, with `write(dataset, path)`, which returns what the target could not hold."""

MARK = "rlkit_data"
"""The key under which an export keeps what only `convert` needs."""
EXPORT_VERSION = 1
REPEATED = "final_observation_repeated"
"""The attribute of a Minari episode whose last observation is only a copy of the one before."""

__getattr__, __dir__ = lazy_names(
    __name__, {"driver": ["export"], "parquet": ["write_episodes", "write_steps"]}
)
