"""d3rlpy's offline algorithms under our `fit`: its networks and losses, our batches, optimizer and runs."""

import rlkit_data.d3rlpy  # noqa: F401  Imports d3rlpy quietly, or says which extra brings it.
