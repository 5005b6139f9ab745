"""The kinds of file. A container yields arrays, rows or nested values, and knows nothing of episodes."""
