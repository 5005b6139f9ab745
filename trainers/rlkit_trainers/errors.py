"""The trainers' expected errors."""

from rlkit_data.errors import RlkitError


class SettingError(RlkitError, ValueError):
    """An algorithm, an environment or a setting does not exist, or a value is out of range."""


class UnsuitableError(RlkitError, ValueError):
    """A dataset, an environment or an input does not suit the algorithm or the trained model."""


class DivergenceError(RlkitError, FloatingPointError):
    """A loss or a gradient became NaN or infinite."""


class RunError(RlkitError):
    """A run folder is missing, damaged, in use, or not the one that was asked for."""
