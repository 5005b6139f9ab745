"""An open dataset, and what is made of several: mixtures and merges."""

from rlkit_data.dataset.dataset import Dataset, load_dataset

__all__ = ["Dataset", "load_dataset"]
