"""The usual key names and `--map`, for converters in other packages."""

from rlkit_converters.reading.records import read_record

__all__ = ["read_record"]
