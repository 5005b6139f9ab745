"""Layouts that say which rows follow each other in time."""
