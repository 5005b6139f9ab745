"""Publishing datasets, and reading them from the Hugging Face hub."""
