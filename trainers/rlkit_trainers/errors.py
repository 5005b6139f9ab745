"""The errors that an algorithm of your own may raise or meet. They are defined with all others."""

from rlkit_data.errors import DivergenceError, RunError, SettingError, UnsuitableError

__all__ = ["DivergenceError", "RunError", "SettingError", "UnsuitableError"]
