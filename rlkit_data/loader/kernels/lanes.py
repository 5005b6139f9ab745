"""The ways that a lane of a row is stored, on which `cache.narrowing` and the gathers agree."""

PLAIN = 0  # the cells as they are
CONSTANT = 1  # nothing: the lane never changes, and its `values` holds it
PALETTE = 2  # for each cell, its index in `values`, in 1, 2, 4 or 8 bits
SPLIT = 3  # for each integer, the index of its upper bytes in `values`; then each one's low byte

SLACK = 32  # bytes after a piece's codes that a gather may read, and ignores
