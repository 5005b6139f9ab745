"""Which steps a loader serves (`items`), and in what order (`epochs`)."""
