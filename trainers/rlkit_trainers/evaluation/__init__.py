"""Judging a run: by playing, on logs, and off-policy."""
