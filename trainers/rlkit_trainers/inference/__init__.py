"""Trained policies and world models, with NumPy in and NumPy out."""
