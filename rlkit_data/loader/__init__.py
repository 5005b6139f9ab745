"""Loaders: which steps (`items`), in what order (`order`), decoded how (`blocks`, `narrowing`), gathered
(`column`, `batches`) and handed over (`prefetch`, `device`). `loader.Loader` ties them together.
"""
