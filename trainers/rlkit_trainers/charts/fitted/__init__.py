"""Charts for your own process: fit one to in-control rows, and monitor others with it."""
