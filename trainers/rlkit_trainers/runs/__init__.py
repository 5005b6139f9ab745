"""The folders that hold trained models, and the pictures in them."""
