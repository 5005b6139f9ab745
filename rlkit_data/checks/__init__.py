"""The data doctor: finds what ruins a training run."""

from rlkit_data.checks.doctor import Finding, check

__all__ = ["Finding", "check"]
