"""Where episodes end, and the rows of each."""
