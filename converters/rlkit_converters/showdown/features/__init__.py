"""From a state to a vector: a compact snapshot, and the features computed from many at once."""
