"""Layouts that say where the columns are, and what they are called."""
