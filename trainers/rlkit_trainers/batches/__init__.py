"""From a dataset or from play to the tensors that an update takes."""
