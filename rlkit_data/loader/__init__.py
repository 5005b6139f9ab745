"""Loaders: which steps (`items`), in what order (`order`), decoded how (`blocks`, `narrowing`), gathered
(`batches`, `column`) and handed over (`prefetch`, `device`). `loader.Loader` ties them together.
"""
