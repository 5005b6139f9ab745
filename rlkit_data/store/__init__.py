"""Datasets at rest: segments, revisions, and what writes and maintains them. See docs/format.md."""
