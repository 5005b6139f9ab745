"""Converters: one module or package for each source format."""
