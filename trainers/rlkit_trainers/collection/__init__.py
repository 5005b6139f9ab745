"""From play to a dataset."""
