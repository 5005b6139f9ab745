"""`convert`: from folders of logs to one new revision."""

from rlkit_data.conversion.driver import convert
from rlkit_data.conversion.report import ConversionError, Report

__all__ = ["ConversionError", "Report", "convert"]
