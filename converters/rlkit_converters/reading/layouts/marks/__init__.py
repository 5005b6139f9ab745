"""Layouts that say what marks an end."""
