"""Giving a dataset to other tools. See docs/data/exporting.md."""

from typing import TYPE_CHECKING

from rlkit_data.export.formats import EXPORT_VERSION, MARK, REPEATED, TARGETS
from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_data.export.driver import export
    from rlkit_data.export.parquet import write_episodes, write_steps

__all__ = ["EXPORT_VERSION", "MARK", "REPEATED", "TARGETS", "export", "write_episodes", "write_steps"]

__getattr__, __dir__ = lazy_names(
    __name__, {"driver": ["export"], "parquet": ["write_episodes", "write_steps"]}
)
