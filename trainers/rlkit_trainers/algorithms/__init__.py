"""One module for each algorithm. Its `ALGORITHM` is the class that `fit` trains."""
