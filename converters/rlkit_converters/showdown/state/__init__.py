"""A battle as one viewer knows it, and what each event changes."""
