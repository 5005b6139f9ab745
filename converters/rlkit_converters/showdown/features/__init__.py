"""The embedder's parts: a compact snapshot of a state, and the features computed from many at once."""
