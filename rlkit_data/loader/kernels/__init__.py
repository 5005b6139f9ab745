"""Compiled code, and nothing else. Kernels reach rows by their addresses, and check nothing."""
