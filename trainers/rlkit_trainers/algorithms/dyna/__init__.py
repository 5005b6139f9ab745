"""Dyna-Q and its planner."""
