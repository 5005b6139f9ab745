"""Playing episodes with any player. Nothing here needs torch."""
