"""Loaders: which steps and in what order (`order`), decoded how (`cache`), which rows make which key (`plan`,
`batches`), and handed over how (`delivery`, `prefetch`, `device`). `loader.Loader` ties them together.
"""
