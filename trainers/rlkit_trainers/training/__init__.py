"""The one training loop: what a run is to be, what feeds it, and its checkpoints."""
