"""A dataset as one self-contained page. Python gathers JSON data, and the scripts in assets/ draw it."""
